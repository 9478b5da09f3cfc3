from pathlib import Path

import pytest
import yaml

from tests.support import topology


@pytest.fixture(scope="package")
def broker(tmp_path_factory):
    example = yaml.safe_load((Path(__file__).parents[3] / "examples/shop.yaml").read_text())
    with topology.running(
        tmp_path_factory.mktemp("topology"), vhosts=example["vhosts"]
    ) as running:
        yield running
