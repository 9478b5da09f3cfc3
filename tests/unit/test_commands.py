"""The commands that need no cluster."""


def test_init_writes_a_file_that_passes_check_and_is_never_overwritten(stack):
    stack.run("init")
    assert "my-project is valid" in stack.run("check").stdout
    assert "exists already" in stack.run("init", status=1).stderr


def test_render_prints_the_three_files(stack):
    stack.edit(broker={"consumer_timeout": "2h"})
    printed = stack.run("render").stdout
    assert "consumer_timeout = 7200000" in printed
    assert printed.count("==> ") == 3


def test_up_refuses_faults_of_the_text_and_of_the_schema_together_and_makes_nothing(stack):
    refusal = stack.up(status=2, nodes=12, broker={"conf": {"hartbeat": 5}}).stderr
    assert "cluster.yaml:2: nodes" in refusal
    assert (
        "cluster.yaml:5: broker.conf.hartbeat: unknown rabbitmq.conf key; did you mean" in refusal
    )
    assert not (stack.folder / ".rabbitry").exists()


def test_commands_say_what_is_missing(stack):
    assert "run `rabbitry init`" in stack.run("check", status=2).stderr
    stack.edit()
    assert "has no cluster" in stack.run("outputs", status=1).stderr
    assert (
        "no sbin/rabbitmq-server" in stack.up(2, target={"kind": "local", "runtime": "."}).stderr
    )
