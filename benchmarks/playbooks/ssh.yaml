# The peer: the job of `rabbitry up` on blank hosts, from the same archive of RabbitMQ and Erlang.
- hosts: all
  become: true
  gather_facts: false
  environment: "{{ variables }}"
  vars:
    runtime: /opt/rabbitmq
    home: /var/lib/rabbitmq
    first: {name: "rabbit@{{ ansible_play_hosts[0] }}", management: 15672, amqp: 5672}
    variables:
      PATH: "{{ runtime }}/lib/rabbitmq/sbin:{{ runtime }}/lib/erlang/bin:/usr/sbin:/usr/bin"
      HOME: "{{ home }}"
      LANG: C.UTF-8
      ERL_ROOTDIR: "{{ runtime }}/lib/erlang"
      OPENSSL_CONF: /dev/null
      OPENSSL_MODULES: "{{ runtime }}/lib/ossl-modules"
      RABBITMQ_CONFIG_FILE: "{{ home }}/rabbitmq.conf"
      RABBITMQ_ENABLED_PLUGINS_FILE: "{{ home }}/enabled_plugins"
      RABBITMQ_MNESIA_BASE: "{{ home }}/data"
      RABBITMQ_LOG_BASE: "{{ home }}/log"
  tasks:
    - name: Make the user
      ansible.builtin.user: {name: rabbitmq, system: true, home: "{{ home }}"}
    - name: Make the folder
      ansible.builtin.file: {path: "{{ runtime }}", state: directory, mode: "0755"}
    - name: Send RabbitMQ
      ansible.builtin.unarchive:
        src: "{{ archive }}"
        dest: "{{ runtime }}"
        creates: "{{ runtime }}/lib/rabbitmq"
    - name: Write the files
      ansible.builtin.copy:
        content: "{{ item.value }}"
        dest: "{{ item.key if item.key is abs else home + '/' + item.key }}"
        owner: rabbitmq
        mode: "0600"
      with_dict:
        .erlang.cookie: "{{ cookie }}"
        enabled_plugins: "[rabbitmq_management].\n"
        rabbitmq.conf: |
          cluster_formation.peer_discovery_backend = classic_config
          {% for host in ansible_play_hosts %}
          cluster_formation.classic_config.nodes.{{ loop.index }} = rabbit@{{ host }}
          {% endfor %}
        /etc/systemd/system/rabbitmq-server.service: |
          [Service]
          User=rabbitmq
          {% for name, value in variables.items() %}
          Environment={{ name }}={{ value }}
          {% endfor %}
          ExecStart={{ runtime }}/lib/rabbitmq/sbin/rabbitmq-server
          LimitNOFILE=65536
          [Install]
          WantedBy=multi-user.target
    - name: Start the nodes together
      ansible.builtin.systemd_service: {name: rabbitmq-server, state: started, enabled: true}
    - name: Wait for one cluster
      ansible.builtin.uri:
        url: http://127.0.0.1:15672/api/nodes
        user: guest
        password: guest
        force_basic_auth: true
      register: members
      until: members.status == 200 and members.json | selectattr('running') | length == ansible_play_hosts | length
      retries: 120
      delay: 1
    - ansible.builtin.import_tasks: topology.yaml
      run_once: true
