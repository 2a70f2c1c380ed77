import subprocess
from pathlib import Path

import pytest

from harness.frameworks import TORCH, activate
from harness.scripts import Scripts
from harness.waiting import LIMIT


@pytest.fixture
def hosts(make_cluster, network):
    """Makes a cluster of network hosts, and returns its ctl with PyTorch activated."""

    def make(*names, **options):
        ctl = make_cluster(network=network).add_hosts(*names, **options).ctl
        # Importing a framework on every rank at once is slow on few cores.
        ctl.limit = 10 * LIMIT
        activate(ctl, TORCH)
        return ctl

    return make


@pytest.fixture
def scripts(hosts, network):
    return Scripts(hosts("h1", "h2"), network)


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    script = Path(__file__).parent / "workers" / "make_tiny_models.py"
    subprocess.run([TORCH / "bin/python", script, folder], check=True)
    return folder
