import pytest

from harness.frameworks import WRAPPERS, activate
from harness.scripts import Scripts
from harness.waiting import LIMIT


@pytest.fixture
def scripts(make_cluster, network):
    ctl = make_cluster(network=network).add_hosts("h1", "h2").ctl
    # Importing a framework on every rank at once is slow on few cores.
    ctl.limit = 10 * LIMIT
    activate(ctl, WRAPPERS)
    return Scripts(ctl, network)
