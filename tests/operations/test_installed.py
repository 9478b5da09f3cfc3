"""rabbitry as a newcomer gets it: from a wheel, outside the checkout, with the examples."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import stack as stack_module
from tests.support.stack import Stack

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    source = folder / "source"
    shutil.copytree(ROOT / "infra/rabbitry", source / "infra/rabbitry")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    pip = [folder / "venv/bin/pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, source], check=True)
    (wheel,) = folder.glob("rabbitry-*.whl")
    subprocess.run([*pip, "install", "--constraint", ROOT / "constraints.txt", wheel], check=True)
    return folder / "venv/bin"


def test_the_wheel_holds_every_file_of_the_package(programs):
    def files(package):
        found = (file for file in package.rglob("*") if file.is_file())
        return {file.relative_to(package) for file in found if file.suffix != ".pyc"}

    (installed,) = programs.parent.glob("lib/*/site-packages/rabbitry")
    assert files(installed) == files(ROOT / "infra/rabbitry")


def test_init_up_and_the_example_clients_work_from_the_wheel(programs, tmp_path, monkeypatch):
    monkeypatch.setattr(stack_module, "COMMAND", str(programs / "rabbitry"))
    with Stack(tmp_path / "my shop") as stack:
        stack.run("init", "shop")
        stack.run("up", "--yes")
        stack.run("up", "--yes", "-f", ROOT / "examples/shop.yaml")
        services = stack.outputs()["services"]

        def client(script, service, *arguments):
            urls = {"AMQP_URLS": " ".join(services[service]["amqp_urls"])}
            command = [programs / "python", ROOT / "examples" / script, *arguments]
            return subprocess.Popen(command, env=urls, stdout=subprocess.PIPE, text=True)

        assert client("producer.py", "orders", "3").communicate()[0].count("sent") == 3
        with client("consumer.py", "billing") as consumer:
            billed = [consumer.stdout.readline() for _ in range(3)]
            consumer.kill()
        assert billed == [f"billed {{'order': {n}}}\n" for n in range(3)]
