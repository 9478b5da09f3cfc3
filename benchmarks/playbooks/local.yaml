# The peer: the job of `rabbitry up`, done with community.rabbitmq on the same machine.
- hosts: localhost
  connection: local
  gather_facts: false
  environment: "{{ nodes[0].variables }}"
  vars:
    first: "{{ nodes[0] }}"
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
    - ansible.builtin.import_tasks: topology.yaml
