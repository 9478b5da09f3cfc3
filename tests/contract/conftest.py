import pytest


@pytest.fixture(scope="module")
def cluster(site, tmp_path_factory):
    """Three nodes on the chosen target. The tests of a module share them, and leave them whole."""
    with site.stack(tmp_path_factory.mktemp("contract")) as stack:
        stack.first_up = stack.up(**site.keys())
        yield stack
