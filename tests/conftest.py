import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness.cluster import Cluster
from harness.ctl import PROGRAMS, Ctl
from harness.disk import SmallDisk
from harness.network import Network


def _need_isolation():
    if not os.environ.get("MUSTER_TEST_ISOLATED"):
        pytest.skip("needs PID and network namespaces: run it through tests/isolated, as root")


def pytest_runtest_setup(item):
    if item.get_closest_marker("isolated"):
        _need_isolation()


@pytest.fixture
def folder():
    """Unlike tmp_path it is open to other users, and short enough to hold a socket."""
    path = Path(tempfile.mkdtemp(prefix="muster-test-")).resolve()
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def other_user():
    if os.geteuid() != 0 or Path("/proc/self/uid_map").read_text().split()[2] == "1":
        pytest.skip("needs real root, to act as a second user")
    return "nobody"


@pytest.fixture
def need_fuse(other_user):
    _need_isolation()
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("needs FUSE")


@pytest.fixture
def network():
    _need_isolation()
    made = Network()
    yield made
    made.close()


@pytest.fixture
def small_disk(folder):
    """Moves a daemon's folder onto a disk that the test can fill."""
    _need_isolation()
    disks = []

    def make(daemon, path, size="16m"):
        daemon.stop()
        disks.append(SmallDisk(path, size))
        daemon.start()
        return disks[-1]

    yield make
    for disk in reversed(disks):
        disk.close()


@pytest.fixture
def make_cluster(folder):
    clusters = []

    def make(**options):
        home = folder / str(len(clusters))
        home.mkdir()
        clusters.append(Cluster(home, **options))
        return clusters[-1]

    yield make
    for made in clusters:
        made.close()


@pytest.fixture
def cluster(make_cluster):
    """Hosts a and b, on loopback, with two GPUs each."""
    return make_cluster().add_hosts("a", "b", gpus=2)


@pytest.fixture
def ctl(cluster):
    return cluster.ctl


@pytest.fixture
def lone_ctl(folder):
    """With no cluster configured."""
    made = Ctl(folder, folder / "config.yaml")
    made.env["TMPDIR"] = str(folder)
    yield made
    made.close()
    made("down", status=None)


@pytest.fixture
def nvml(folder):
    """Sets what the driver says, and returns the variables that make programs use it."""

    def describe(*states, model="NVIDIA H100"):
        lines = [s if " " in s else f"{bus} {s} {model}" for bus, s in enumerate(states)]
        (folder / "gpus.new").write_text("\n".join(lines) + "\n")
        (folder / "gpus.new").rename(folder / "gpus")
        return {
            "LD_LIBRARY_PATH": str(PROGRAMS.parent / "fake-nvml"),
            "FAKE_NVML": f"{folder}/gpus",
        }

    return describe
