import pytest

from tests.support.targets.docker import require_engine


@pytest.fixture(scope="session", autouse=True)
def _private_engine():
    require_engine()
