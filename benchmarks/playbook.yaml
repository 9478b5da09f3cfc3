# The peer: the job of `rabbitry up`, done with community.rabbitmq on the same machine.
- hosts: localhost
  connection: local
  gather_facts: false
  environment: "{{ nodes[0].variables }}"
  module_defaults:
    community.rabbitmq.rabbitmq_exchange: &api
      login_host: 127.0.0.1
      login_port: "{{ nodes[0].management }}"
      login_user: admin
      login_password: benchmark
      vhost: shop
    community.rabbitmq.rabbitmq_queue: *api
    community.rabbitmq.rabbitmq_binding: *api
  tasks:
    - name: Write the settings
      ansible.builtin.copy:
        content: "{{ item.conf }}"
        dest: "{{ item.variables.RABBITMQ_CONFIG_FILE }}"
        mode: "0600"
      loop: "{{ nodes }}"
    - name: Start the nodes together
      ansible.builtin.shell:
        cmd: setsid rabbitmq-server -noinput </dev/null >/dev/null 2>&1 & echo $! > {{ item.pid_file }}
        creates: "{{ item.pid_file }}"
      environment: "{{ item.variables }}"
      loop: "{{ nodes }}"
    - name: Wait for one cluster
      ansible.builtin.uri:
        url: http://127.0.0.1:{{ item.management }}/api/nodes
        user: guest
        password: guest
        force_basic_auth: true
      register: members
      until: members.status == 200 and members.json | selectattr('running') | length == nodes | length
      retries: 120
      delay: 1
      loop: "{{ nodes }}"
    - name: Make the vhost
      community.rabbitmq.rabbitmq_vhost:
        name: shop
        node: "{{ nodes[0].name }}"
    - name: Make the users
      community.rabbitmq.rabbitmq_user:
        user: "{{ item.name }}"
        tags: "{{ item.tags }}"
        password: benchmark
        vhost: shop
        configure_priv: "{{ item.configure }}"
        read_priv: .*
        write_priv: .*
        node: "{{ nodes[0].name }}"
      loop:
        - {name: admin, tags: administrator, configure: .*}
        - {name: orders, tags: "", configure: ^$}
    - name: Set the policy
      community.rabbitmq.rabbitmq_policy:
        name: bounded
        vhost: shop
        pattern: ^billing
        apply_to: queues
        tags: {max-length: 100000, overflow: reject-publish}
        node: "{{ nodes[0].name }}"
    - name: Declare the exchange
      community.rabbitmq.rabbitmq_exchange:
        name: orders.v1
        exchange_type: topic
    - name: Declare the queues
      community.rabbitmq.rabbitmq_queue:
        name: "{{ item }}"
        arguments: {x-queue-type: quorum}
      loop: "{{ queues }}"
    - name: Bind them
      community.rabbitmq.rabbitmq_binding:
        name: orders.v1
        destination: "{{ item }}"
        destination_type: queue
        routing_key: orders.{{ item }}
      loop: "{{ queues }}"
    - name: Publish one message
      community.rabbitmq.rabbitmq_publish:
        url: amqp://orders:benchmark@127.0.0.1:{{ nodes[0].amqp }}/shop
        exchange: orders.v1
        routing_key: orders.{{ queues[0] }}
        body: hello
