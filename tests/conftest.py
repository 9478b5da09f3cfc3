from importlib import import_module

import pytest
from hypothesis import settings

from tests.support.stack import Stack

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--target",
        default="local",
        choices=["local", "docker", "ssh"],
        help="where the clusters of tests/contract and tests/day_two run",
    )


@pytest.fixture(scope="session")
def site(request, tmp_path_factory):
    """The chosen target's test hosts: see tests/support/targets/local.py."""
    module = import_module(f"tests.support.targets.{request.config.getoption('--target')}")
    with module.provide(tmp_path_factory.mktemp("site")) as provided:
        yield provided


@pytest.fixture
def stack(tmp_path):
    """An empty folder for a local stack, which is removed afterwards."""
    with Stack(tmp_path / "my project") as made:
        yield made


@pytest.fixture(scope="module")
def module_stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as made:
        yield made
