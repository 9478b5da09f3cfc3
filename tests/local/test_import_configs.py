"""`import` against the broker's own parsers."""

import pytest

from rabbitry.broker import config_files
from rabbitry.errors import BadInput
from rabbitry.plan import erlang_terms
from rabbitry.targets.runtime import Runtime
from tests.support.importing import Result

CONF = """\ufeff# ตั้งค่า\rlisteners.tcp.default\t=\t0.0.0.0:5673   # two # marks\r
management.tcp.port = 15672\r
cluster_name = rabbit@old.example\r
cluster_formation.classic_config.nodes.1 = rabbit@a
default_user = alice
default_pass = 'hunter#2'
default_vhost = app
product.name = คิว đơn 주문
heartbeat = 10
heartbeat = 30
consumer_timeout = 3600000
channel_max = 0
queue_master_locator = min-masters
mirroring_sync_batch_size = 10
no_such_key = 1
log.console.level = loud
log.dir = /var/log/old
auth_backends.1 = ldap
auth_ldap.dn_lookup_bind.password = hunter#2
management.oauth_provider_url = $(URL)"""
KEPT_TERMS = r"""
  {a, [{plain, [{on, true}, {none, undefined}, {word, text}, {'Quoted atom', 'end'}]},
       {texts, ["word", "Two é", "true", "12", <<"bin é"/utf8>>, <<>>, [], [80, 443]]},
       {twice, [{k, 1}, {k, 2.5e-7}, {'$x', -3}]},
       {shapes, {{0, 0, 0, 0}, #{key => [x], "text key" => {}}}}]}
"""
ADVANCED = f"""% old settings
[{{rabbit, [{{consumer_timeout, undefined}}, {{loopback_users, []}}]}}, {KEPT_TERMS},
 {{b, [{{uris, ["amqp://u:hunter2@far"]}}, {{login, [{{password, <<"hunter2">>}}]}},
      {{keyed, #{{<<"k">> => 1}}}}]}}].
"""


def parsed(folder, **texts):
    contents = {folder / name: text.encode() for name, text in texts.items()}
    return [file.content for file in config_files.parse(Runtime.fetch("4.2"), contents)]


@pytest.fixture(scope="module")
def configs(tmp_path_factory):
    plugins = "%% activés\n[rabbitmq_management, rabbitmq_top, rabbitmq_not_shipped]."
    files = {"old.conf": CONF, "advanced.config": ADVANCED, "plugins": plugins}
    return Result(tmp_path_factory.mktemp("configs"), files)


def test_conf_keys_find_their_place_in_the_file(configs):
    spec = configs.spec
    assert (spec.name, spec.nodes) == ("rabbit-old-example", 1)
    assert (spec.ports.amqp, spec.ports.management) == (5673, None)
    assert (spec.broker.plugins, spec.broker.consumer_timeout) == (["rabbitmq_top"], "off")
    assert spec.broker.conf == {
        "product.name": "คิว đơn 주문",
        "heartbeat": "30",
        "channel_max": "0",
        "queue_leader_locator": "balanced",
        "auth_backends.1": "ldap",
        "auth_backends.2": "internal",
    }
    assert spec.users["alice"].tags == ["administrator"]
    assert spec.users["alice"].permissions["app"].configure == ".*"


def test_each_setting_that_is_left_out_is_reported_and_no_password_is(configs):
    for words in (
        "mirroring_sync_batch_size: RabbitMQ 4.2 has no mirroring",
        "no_such_key: unknown rabbitmq.conf key",
        "left out: log.console.level",
        "left out: log.dir",
        "left out: management.oauth_provider_url",
        "unknown plugin not_shipped",
        "left out: b.keyed",
        """--path 'cluster.broker.conf["auth_ldap.dn_lookup_bind.password"]'""",
        "--path cluster.broker.advanced.b.uris",
        "--path cluster.broker.advanced.b.login",
    ):
        assert words in configs.report
    assert "hunter" not in configs.text + configs.report


def test_erlang_terms_come_back_from_the_file_as_they_were(configs, tmp_path):
    written = erlang_terms.term(configs.spec.broker.advanced)
    before, after = parsed(tmp_path, before=f"[{KEPT_TERMS}].", after=f"{written}.")
    assert after == before


def test_syntax_errors_name_the_file_and_line(tmp_path):
    with pytest.raises(BadInput) as refusal:
        parsed(
            tmp_path,
            conf="a = 1\nhunter2\n",
            terms='[\n{a, [{b, "x" "y" hunter2}]}].',
            deep="[" * 5000 + "]" * 5000 + ".",
        )
    lines = str(refusal.value).replace(f"{tmp_path}/", "").splitlines()
    assert [line.partition(" ")[0] for line in lines] == ["conf:2:", "terms:2:", "deep:1:"]
    assert "limit of 64 levels" in lines[2]
    assert "hunter2" not in str(refusal.value)
    with pytest.raises(BadInput, match="limit of 256 KiB"):
        parsed(tmp_path, huge="a = 1\n" * 50_000)


def test_a_tls_listener_turns_tls_on(tmp_path):
    conf = """listeners.ssl.default = 5671
listeners.tcp.default = 5672
ssl_options.certfile = /etc/old/cert.pem
ssl_options.fail_if_no_peer_cert = true
auth_mechanisms.1 = EXTERNAL
"""
    result = Result(tmp_path, {"rabbitmq.conf": conf})
    assert result.spec.active_tls.client_certificates == "required"
    assert result.spec.broker.plugins == ["rabbitmq_auth_mechanism_ssl"]
    assert "/etc/old" not in result.text
