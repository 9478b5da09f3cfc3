import pytest

from tests.support import topology


@pytest.fixture(scope="package")
def broker(tmp_path_factory):
    with topology.running(tmp_path_factory.mktemp("topology")) as running:
        yield running
