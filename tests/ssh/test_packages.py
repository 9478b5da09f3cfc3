"""`install: packages`, from a signed local repository of Debian's RabbitMQ 3.10.8."""

import subprocess

import pytest

from rabbitry.broker import tools
from rabbitry.errors import RabbitryError
from rabbitry.spec.cluster import ClusterSpec
from rabbitry.targets.ssh import packages
from rabbitry.targets.ssh.shell import Shell
from tests.support import messages
from tests.support.machines import APT_REPOSITORY as REPOSITORY
from tests.support.targets.ssh import traces

MIRROR = {"url": "file:/srv/apt", "key": str(REPOSITORY / "key.asc")}
TARGET = {"kind": "ssh", "hosts": ["mqp", "mqq"], "install": "packages"}


@pytest.fixture(scope="module")
def hosts(network):
    machines = network.machines(*TARGET["hosts"])
    for machine in machines:
        machine.copy_repository()
    yield machines
    for machine in machines:
        machine.destroy()


@pytest.fixture(scope="module")
def stack(site, hosts, tmp_path_factory):
    with site.stack(tmp_path_factory.mktemp("packages")) as made:
        made.edit(version="3.10", protect=False, target=TARGET | {"mirrors": MIRROR})
        yield made


def release_from(**keys):
    spec = ClusterSpec.model_validate({"name": "test", "version": "3.10", "target": TARGET | keys})
    shell = Shell(spec.target.hosts[0], spec.target)
    return packages.Packages(spec).choose("3.10", lambda: shell).version


def test_a_repository_signed_by_another_key_is_not_used(hosts):
    with pytest.raises(RabbitryError, match=r"(?s)apt offers no RabbitMQ.*NO_PUBKEY"):
        release_from(mirrors=MIRROR | {"key": str(REPOSITORY / "other-key.asc")})


def test_the_distribution_is_whatever_the_host_has_as_its_sources(hosts):
    hosts[0].use_repository()
    assert release_from(repository="distribution") == "3.10.8"
    hosts[0].sh(": >/etc/apt/sources.list")


def test_the_teams_repositories_are_trusted_by_fingerprint(hosts, tmp_path, monkeypatch):
    """Against a local copy of their layout, whose key download holds a second key."""
    hosts[0].sh("""
        for product in erlang server; do
          mkdir -p /srv/team/rabbitmq-$product/debian
          ln -s /srv/apt /srv/team/rabbitmq-$product/debian/bookworm
        done
    """)
    keys = [(REPOSITORY / f"{name}.asc").read_text() for name in ("key", "other-key")]
    monkeypatch.setattr(packages, "TEAM_SERVERS", ["file:/srv/team"])
    monkeypatch.setattr(packages, "TEAM_KEY_SERVER", tmp_path.as_uri())

    def trust(key):
        show = ["gpg", "--homedir", tmp_path, "--with-colons", "--show-keys"]
        listing = subprocess.check_output(show, input=key, text=True)
        fingerprint = listing.partition("fpr:")[2].strip(":").partition(":")[0]
        (tmp_path / fingerprint).write_text("".join(keys))
        monkeypatch.setattr(packages, "TEAM_FINGERPRINT", fingerprint)

    trust(keys[0])
    assert release_from() == "3.10.8"
    trust(keys[1])
    with pytest.raises(RabbitryError, match="apt offers no RabbitMQ"):
        release_from()


def test_a_version_that_apt_lacks_is_refused_with_those_it_has(stack, hosts):
    for version in ("4.2", "3.10.7"):
        said = stack.up(2, version=version).text
        assert f"offers no RabbitMQ {version}; it has 3.10.8" in said
    assert traces(hosts[0].container) == []
    assert (
        hosts[0].sh("find /var/lib/apt/lists /etc/apt/sources.list.d -type f -name '*srv*'") == ""
    )


def test_packages_are_held_and_start_no_broker_of_their_own(stack, hosts):
    queues = {"plain": {"type": "classic"}, "safe": {"type": "quorum"}}
    stack.up(
        version="3.10",
        mirrored=True,
        broker={"lazy_queues": True, "conf": {"heartbeat": 45}},
        vhosts={"shop": {"queues": queues}},
    )
    assert stack.outputs()["version"] == "3.10.8"
    for host in hosts:
        assert {"rabbitmq-server", "erlang-base"} <= set(host.sh("apt-mark showhold").split())
        assert host.sh("find /var/lib/rabbitmq /var/log/rabbitmq -name 'rabbit@*'") == ""
        assert host.sh("journalctl --output cat | grep -c 'Starting broker'") == "1"
    assert "Nothing to change." in stack.up().stdout


def test_a_misspelt_setting_is_refused_by_the_packages_own_schema(stack):
    kept = stack.spec["broker"]
    said = stack.up(2, broker={"conf": {"heartbeats": 45}}).text
    stack.edit(broker=kept)
    assert "did you mean heartbeat?" in said


def test_lazy_queues_keep_their_messages_out_of_memory(stack):
    deployment = stack.deployment()
    messages.publish(deployment, "plain", messages.numbered(50), vhost="shop")
    messages.declare(deployment, "eager", "classic", **{"x-queue-mode": "default"})
    messages.publish(deployment, "eager", messages.numbered(50))

    def counts(vhost, queue):
        columns = ("name", "messages", "messages_ram", "--vhost", vhost)
        rows = tools.call(
            deployment.host(deployment.nodes[0]), "rabbitmqctl", "list_queues", *columns
        )
        return next(row.split()[1:] for row in rows.splitlines() if row.startswith(f"{queue}\t"))

    assert counts("shop", "plain") == ["50", "0"]
    assert counts("/", "eager") == ["50", "50"]


def test_an_upgrade_swaps_each_hosts_packages_at_its_turn(stack, hosts):
    mirror = MIRROR | {"components": ["main", "next"]}
    said = stack.up(version="3.10.9", target=TARGET | {"mirrors": mirror}).stdout
    assert said.count("stopping") == 2
    for host in hosts:
        pid = host.sh("systemctl show --value --property MainPID rabbitmq-server")
        environment = host.sh(f"runuser -u rabbitmq cat /proc/{pid}/environ")
        assert "rabbitmq_server-3.10.9/plugins" in environment
        assert host.sh("dpkg-query --show -f '${Status} ${Version}' rabbitmq-server").startswith(
            "hold ok installed 3.10.9"
        )


def test_a_mirrored_queue_outlives_its_leaders_node(stack):
    deployment = stack.deployment()

    def queue():
        return deployment.api().get("queues/shop/plain")

    (mirror,) = messages.eventually(lambda: queue().get("synchronised_slave_nodes"))
    deployment.host(deployment.blueprint.find_node(queue()["node"])).kill()
    messages.eventually(lambda: queue()["node"] == mirror)
    assert messages.take_all(deployment, "plain", "shop") == messages.numbered(50)


def test_down_takes_the_packages_away(stack, hosts):
    stack.run("down", "--yes")
    for host in hosts:
        assert traces(host.container) == []
        assert (
            host.sh(
                "dpkg --list | grep -E 'rabbitmq|erlang'; ls /etc/apt/*.d/rabbitry*", check=False
            )
            == ""
        )
    assert "+ mqp: RabbitMQ 3.10.9" in stack.preview().stdout
