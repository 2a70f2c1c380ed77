"""Daemons come and go under running ranks."""

import os
import signal

import pytest

from harness.processes import is_locked
from harness.waiting import wait_for

pytestmark = pytest.mark.isolated

COUNT = "i=0; until [ -e go ]; do echo $((i += 1)); sleep 0.005; done; echo end $i"


@pytest.mark.parametrize("victim", ["controller", "a"])
def test_ranks_and_their_output_ride_through_a_restart(cluster, ctl, victim):
    daemon = cluster.agents.get(victim, cluster.controller)
    run = ctl.start("run", ctl.job_file(COUNT, hosts=2, gpus=1))
    wait_for(lambda: "[rank 0] 5\n" in run.stdout)
    before = ctl.wait_for_state(1, "RUNNING")["ranks"]
    for _ in range(2):
        daemon.restart()
        shown = run.stdout.count("[rank 0]")
        wait_for(lambda: run.stdout.count("[rank 0]") > shown + 5)  # noqa: B023
    assert ctl.status()["ranks"] == before
    ctl.write("go", "")
    assert run.wait() == 0
    for rank in ("[rank 0] ", "[rank 1] "):
        *counts, end = (line[len(rank) :] for line in run.stdout.splitlines() if rank in line)
        assert counts == [str(i + 1) for i in range(int(end.split()[1]))]


def test_with_both_daemons_down_a_failure_still_ends_its_host_and_is_told_later(cluster, ctl):
    script = (
        "[ $RANK = 1 ] && { until [ -e go ]; do sleep 0.02; done; echo why; exit 5; }; sleep 600"
    )
    ctl.wait_for_state(ctl.submit(script, hosts=2), "RUNNING")
    cluster.controller.stop()
    cluster.agents["a"].stop()
    ctl.write("go", "")
    wait_for(lambda: not cluster.keepers("a"))
    assert cluster.job_processes() == cluster.job_processes("b") != []
    cluster.controller.start()
    cluster.agents["a"].start()
    assert "rank 1 on a exited with status 5\n  why" in ctl("wait", status=5).stderr
    assert ctl("logs", "--rank", 1).stdout == "why\n"
    assert cluster.job_processes() == []


def test_a_killed_keeper_fails_the_job_and_its_processes_are_swept(cluster, ctl):
    script = "(setsid flock lock$RANK sh -c 'echo locked; exec sleep 600' &); sleep 600"
    job = ctl.submit(script, hosts=2)
    ctl.wait_for_output(job, "locked", 4)
    (keeper,) = cluster.keepers("b")
    os.kill(keeper, signal.SIGKILL)
    assert "on b, muster-keeper died" in ctl("wait", status=125).stderr
    assert cluster.job_processes() == []
    wait_for(lambda: not any(is_locked(ctl.work / f"lock{rank}") for rank in range(4)))


def test_output_that_overflows_the_spool_is_marked_as_lost(make_cluster):
    cluster = make_cluster().add_hosts("a", flags=["--spool-limit", "1MiB"])
    ctl = cluster.ctl
    job = ctl.submit("echo first; until [ -e go ]; do sleep 0.02; done; seq 2000000")
    ctl.wait_for_output(job, "first")
    cluster.controller.stop()
    ctl.write("go", "")
    wait_for(lambda: not cluster.keepers())
    cluster.controller.start()
    ctl("wait")
    lines = ctl("logs").stdout.splitlines()
    assert (lines[0], lines[-1]) == ("first", "2000000")
    assert "bytes of output were lost here" in lines[1]


def test_a_host_keeps_nothing_of_a_job_that_has_ended(cluster, ctl):
    ctl.run("echo hi", hosts=2)
    wait_for(lambda: not list(cluster.folder.glob("*/attempts/*")))
    assert ctl("logs", "--rank", 3).stdout == "hi\n"
