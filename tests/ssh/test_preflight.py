"""Hosts that cannot take a node are all named in one run, and none is changed."""

import pytest

from tests.support.targets.ssh import traces

_CHANGED_FILES = "find /etc /opt /usr /var/lib -xdev -newer /run/before -not -path '*/systemd/*'"


@pytest.fixture
def stack(site, network, tmp_path):
    return site.stack(tmp_path)


def ssh(*hosts, **keys):
    return {"kind": "ssh", "hosts": list(hosts), **keys}


def fake(machine, program, script):
    machine.sh(f"cat >/usr/local/bin/{program}; chmod +x /usr/local/bin/{program}", stdin=script)


def test_every_unfit_host_is_named_and_no_host_is_changed(stack, network):
    good, busy, taken, odd, walled = machines = network.machines("mq1", "mqa", "mqb", "mqc", "mqd")
    busy.sh("""
        /usr/sbin/sshd -p 5671 -o PidFile=none
        mkdir /var/lib/rabbitry; mount -t tmpfs -o size=100m small /var/lib/rabbitry
        echo 'MemTotal: 200000 kB' >/run/meminfo; mount --bind /run/meminfo /proc/meminfo
    """)
    taken.sh("""
        mkdir -p /var/lib/rabbitmq/mnesia/rabbit@mqb /var/lib/rabbitry/data
        echo precious >/var/lib/rabbitry/data/file
    """)
    fake(odd, "date", '#!/bin/sh\nexec /bin/date -d "+10 minutes" "$@"')
    fake(odd, "uname", '#!/bin/sh\n[ "$1" = -m ] && echo riscv64 || /bin/uname "$@"')
    odd.sh("""
        echo 'AllowTcpForwarding no' >/etc/ssh/sshd_config.d/closed.conf; systemctl restart ssh
        mv /run/systemd/system /run/systemd/hidden
    """)
    walled.sh(f'hosts=$(sed s/{good.ip}/{odd.ip}/ /etc/hosts); echo "$hosts" >/etc/hosts')
    for machine in machines:
        machine.sh("touch /run/before")

    said = stack.up(1, target=ssh(*(machine.name for machine in machines))).text

    for line in (
        "mqa: another program has port 5671, which the node needs for amqp",
        "mqa: its disk has 0.10 GB free",
        "mqa: it has 0.20 GB of memory",
        "mqb: it has a RabbitMQ or data that rabbitry did not make",
        "(/var/lib/rabbitmq/mnesia, /var/lib/rabbitry)",
        "mqc: its clock is ",
        " s ahead of the others",
        "mqc: systemd is not running",
        "mqc: there is no bundle of RabbitMQ 4.2.5 for riscv64",
        "mqc: sshd on mqc forbids forwarding",
        "mqd: it cannot reach mq1 at mq1:4369 (Connection refused)",
    ):
        assert line in said, said
    assert "mq1: " not in said
    assert [machine.sh(_CHANGED_FILES) for machine in machines] == [""] * 5
    assert traces(good.container) == []
    assert good.sh("ss -Hltn sport 4369") == ""
    for machine in machines[1:]:
        machine.destroy()


def test_hosts_that_do_not_let_rabbitry_in_are_named_together(stack):
    said = stack.preview(1, target=ssh("nobody@mq1", "mq2:2222", "mq3", wait="0s")).text
    assert "mq1: cannot log in to nobody@mq1:22" in said
    assert "mq2: cannot reach deploy@mq2:2222 from 10.77.1.2" in said
    assert "mq3:" not in said.replace("pinned the host key of mq3", "")


def test_one_machine_under_two_names_is_refused(stack, network):
    said = stack.preview(1, target=ssh("mq1", network["mq1"].ip, "mq2")).text
    assert f"{network['mq1'].ip}: it is the same machine as mq1" in said


def test_a_forwarded_port_is_no_address_for_other_nodes(stack, site):
    said = stack.preview(2, target=ssh("127.0.0.1:2222", "mq2", "mq3")).text
    assert "target.hosts.0: the other nodes cannot reach it at 127.0.0.1; give it an" in said
