# What rabbitry relies on in the official image, and what it must guard against there.
FROM rabbitry-test/base
COPY lib /opt/lib
COPY entrypoint.sh /usr/local/bin/docker-entrypoint.sh
ARG RELEASE
ENV RABBITMQ_VERSION=$RELEASE RABBITMQ_HOME=/opt/rabbitmq HOME=/var/lib/rabbitmq \
    ERL_ROOTDIR=/opt/lib/erlang PATH=/opt/rabbitmq/sbin:/opt/lib/erlang/bin:$PATH \
    LANG=C.UTF-8 RUNNING_UNDER_SYSTEMD=true
RUN ln -s lib/rabbitmq /opt/rabbitmq \
 && sed -i 's/^SYS_PREFIX=.*/SYS_PREFIX=/' /opt/rabbitmq/sbin/rabbitmq-defaults \
 && echo 'rabbitmq:x:999:999::/var/lib/rabbitmq:/bin/sh' >>/etc/passwd \
 && echo 'rabbitmq:x:999:' >>/etc/group \
 && install -d -o 999 -g 999 -m 1777 /var/lib/rabbitmq /var/log/rabbitmq /etc/rabbitmq/conf.d \
 && printf '%s\n' 'loopback_users.guest = false' 'log.console = true' \
      'management_agent.disable_metrics_collector = true' >/etc/rabbitmq/conf.d/10-defaults.conf \
 && echo '[rabbitmq_management,rabbitmq_prometheus].' >/etc/rabbitmq/enabled_plugins
VOLUME /var/lib/rabbitmq
EXPOSE 4369 5671 5672 15671 15672 15691 15692 25672
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["rabbitmq-server"]
