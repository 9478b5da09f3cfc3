import pytest


@pytest.fixture(scope="session")
def network(site):
    assert site.kind == "ssh", "these tests need --target ssh; run .ci/suites/2-ssh.sh"
    return site.network
