"""The commands that need no cluster."""

import os
import signal
import subprocess
import sys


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


def test_an_interrupted_program_ends_without_a_traceback(stack):
    os.mkfifo(stack.file)
    (stack.folder / "Pulumi.yaml").touch()
    program = "from rabbitry.resources import program; program.run()"
    settings = {"PULUMI_CONFIG": '{"project:file": "cluster.yaml"}'}
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=stack.folder, env=settings, stderr=subprocess.PIPE
    ) as process:
        with stack.file.open("w"):  # it opens once the program is reading
            process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 32)
