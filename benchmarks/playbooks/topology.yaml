# What both playbooks declare once their cluster is up.
- name: Declare the topology
  module_defaults:
    community.rabbitmq.rabbitmq_exchange: &api
      login_host: 127.0.0.1
      login_port: "{{ first.management }}"
      login_user: admin
      login_password: benchmark
      vhost: shop
    community.rabbitmq.rabbitmq_queue: *api
    community.rabbitmq.rabbitmq_binding: *api
  block:
    - name: Make the vhost
      community.rabbitmq.rabbitmq_vhost:
        name: shop
        node: "{{ first.name }}"
    - name: Make the users
      community.rabbitmq.rabbitmq_user:
        user: "{{ item.name }}"
        tags: "{{ item.tags }}"
        password: benchmark
        vhost: shop
        configure_priv: "{{ item.configure }}"
        read_priv: .*
        write_priv: .*
        node: "{{ first.name }}"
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
        node: "{{ first.name }}"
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
        url: amqp://orders:benchmark@127.0.0.1:{{ first.amqp }}/shop
        exchange: orders.v1
        routing_key: orders.{{ queues[0] }}
        body: hello
