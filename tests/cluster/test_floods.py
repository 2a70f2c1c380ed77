"""Too much output, or a reader that takes none, harms no one else."""

import hashlib
import re
import subprocess

import pytest

from harness import sanitizers
from harness.processes import memory_mib
from harness.waiting import WAIT_FOR_GO, wait_for

pytestmark = pytest.mark.isolated

MIB = 1 << 20


def assert_none_hoards(pids):
    """Each test moves more than this through every one of them."""
    if not sanitizers.ENABLED:
        assert max(memory_mib(pid) for pid in pids) < 90


def daemons(cluster):
    return [daemon.process.pid for daemon in (cluster.controller, *cluster.agents.values())]


def stored_bytes(cluster):
    return sum(path.stat().st_size for path in cluster.controller.state.glob("logs/1-*/rank-*"))


def test_a_flood_that_no_one_reads_delays_no_teardown(make_cluster):
    cluster = make_cluster(flags=["--log-limit", "200MiB"])
    ctl = cluster.add_hosts("a", flags=["--spool-limit", "32MiB"]).ctl
    flood = ctl.submit("yes $(printf %099d 0) | head -c 4G; sleep 600", ranks_per_host=2)
    ctl.wait_for_state(flood, "RUNNING")
    reader = ctl.command("logs", "-f", flood)
    with subprocess.Popen(reader, env=ctl.env, stdout=subprocess.PIPE) as never_read:
        try:
            wait_for(lambda: stored_bytes(cluster) > 200 * MIB)
            failed = ctl.run("[ $RANK = 1 ] && echo why && exit 3; sleep 600", 3, ranks_per_host=4)
            assert "[rank 1] why" in failed.stdout
            assert ctl.status(flood)["state"] == "RUNNING"
            assert_none_hoards([*daemons(cluster), *cluster.keepers(), never_read.pid])
            ctl("cancel", flood)
        finally:
            never_read.kill()
    assert cluster.job_processes() == []


def test_a_line_of_100_mib_is_stored_whole_and_shown_in_pieces(cluster, ctl):
    script = rf"[ $RANK = 0 ] && head -c 100M /dev/zero | tr '\0' x; echo end; {WAIT_FOR_GO}"
    run = ctl.start("run", ctl.job_file(script))
    wait_for(lambda: stored_bytes(cluster) > 100 * MIB and run.stdout.count("end\n") == 2)
    assert_none_hoards([*daemons(cluster), *cluster.keepers(), run.process.pid])
    ctl.write("go", "")
    assert run.wait() == 0
    pieces = re.findall(r"^\[rank 0\] (x*)", run.stdout, re.M)
    assert sum(map(len, pieces)) == 100 * MIB
    whole = ctl("logs", "--rank", 0, "--tail", 1, text=False).stdout
    assert hashlib.md5(whole).digest() == hashlib.md5(b"x" * 100 * MIB + b"end\n").digest()


def test_binary_output_passes_as_it_is_and_never_reaches_a_status_raw(cluster, ctl):
    ctl.run("echo a record", gpus=0)
    (log,) = cluster.controller.state.glob("logs/*/rank-0")
    # With Muster's own records in it, which must not be taken for real ones.
    data = (log.read_bytes() + bytes(range(256)) + b"\x1b]0;title\x07\xff\n") * 1000
    (ctl.work / "data").write_bytes(data)
    ended = ctl("wait", ctl.submit("cat data; exit 1", gpus=0), status=1)
    assert ctl("logs", "--rank", 0, text=False).stdout == data
    assert not re.search(r"[\x00-\x08\x0b-\x1f]", ended.stderr + ctl("status").stdout)
    assert r"\x1b]0;title" in ctl.status()["cause"]["last_output"].lower()
