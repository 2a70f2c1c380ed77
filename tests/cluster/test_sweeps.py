"""Jobs that come several at a time, or one after another."""

import json
import re

import pytest

from harness.waiting import WAIT_FOR_GO, wait_for

GRID = "command: echo $LR $SEED\nlauncher: single\ngpus: 0\nsweep: {LR: [1e-4, 3e-4], SEED: 1-2}\n"


def jobs_in(done):
    return json.loads(done.stdout)["jobs"]


def test_a_sweep_is_a_job_for_each_point_and_one_row(ctl):
    assert ctl("submit", ctl.write("grid.yaml", GRID)).stdout == "1\n2\n3\n4\n"
    assert [job["id"] for job in jobs_in(ctl("wait", "--json"))] == ["1", "2", "3", "4"]
    outputs = [ctl("logs", job).stdout for job in range(1, 5)]
    assert outputs == ["1e-4 1\n", "1e-4 2\n", "3e-4 1\n", "3e-4 2\n"]
    (row,) = ctl("jobs").stdout.splitlines()[1:]
    assert re.fullmatch(r"1-4 +grid +root +SUCCEEDED .* a sweep: 4 succeeded", row)
    for name in ("grid", "1-4"):
        table = ctl("status", name).stdout
        assert re.search(r"ID +LR +SEED +STATE .* LOSS", table)
        assert re.search(r"3 +3e-4 +1 +SUCCEEDED", table)
    assert "sweep      1-4 LR=3e-4 SEED=1" in ctl("status", 3).stdout

    flags = ["--sweep", "SEED=08-09,x", "--sweep", "LR=1"]
    assert ctl("run", "grid.yaml", *flags).stdout == "1 08\n1 09\n1 x\n"


@pytest.mark.store
def test_max_running_caps_a_sweep_which_is_cancelled_as_one(cluster, ctl):
    ctl.submit("touch ran-$N; sleep 600", gpus=0, name="s", sweep={"N": "1-30"}, max_running=2)
    wait_for(lambda: len(list(ctl.work.glob("ran-*"))) == 2)
    assert "runs at most 2 jobs" in ctl.status(3)["waiting_for"]
    cluster.controller.restart()
    ctl.run("true", gpus=0)
    ctl("cancel", "--now", 1)
    wait_for((ctl.work / "ran-3").exists)
    assert "30 cancelled" in ctl("cancel", "--now").stderr
    assert sorted(path.name for path in ctl.work.glob("ran-*")) == ["ran-1", "ran-2", "ran-3"]
    # Only the latest twenty ended jobs are listed, but the row counts all.
    assert "a sweep: 30 cancelled" in ctl("jobs").stdout


def test_waiting_for_several_exits_as_the_first_that_failed(ctl):
    ctl.submit("exit $CODE", gpus=0, sweep={"CODE": [0, 4, 5]})
    assert "2 failed, 1 succeeded" in ctl("wait", "1-3", status=4).stderr
    ctl("wait", 3, 1, status=5)
    assert "no job 9" in ctl("wait", 1, 9, status=125).stderr
    assert len(jobs_in(ctl("status", "--json", 1, 3))) == 2


def test_each_point_resumes_from_its_own_checkpoints_in_one_upload(ctl, folder):
    script = "echo ${MUSTER_CHECKPOINT##*/}; echo x >out-$N-5; [ $MUSTER_ATTEMPT = 2 ]"
    keys = {"gpus": 0, "restarts": 1, "upload": True, "upload_to": folder / "to"}
    ctl.submit(script, sweep={"N": "1-3"}, resume={"from": "out-${N}-*"}, **keys)
    ctl("wait")
    assert [ctl("logs", n).stdout for n in (1, 2, 3)] == [f"out-{n}-5\n" for n in (1, 2, 3)]


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"sweep": {"A": "1-999999999999"}}, "limit of 1,000 points"),
        ({"sweep": dict.fromkeys("ABCDEFGHIJ", "1-1000")}, "limit of 1,000 points"),
        ({"sweep": {"A": []}}, "A has no values"),
        ({"sweep": {"A": "5-1"}}, "runs backwards"),
        ({"sweep": {"RANK": [8, 16]}}, "Muster sets RANK itself"),
        ({"max_running": 2}, "no variable"),
        ({"sweep": {"A": "1-2"}, "resume": {"from": "out/*"}}, "would share their checkpoints"),
        ({"after": "latest"}, "not a job's id"),
        ({"priority": 1001}, "from -1000 to 1000"),
    ],
)
def test_what_cannot_work_is_refused_at_once(lone_ctl, keys, error):
    assert error in lone_ctl("submit", lone_ctl.job_file("true", **keys), status=2).stderr


@pytest.mark.store
def test_a_job_waits_for_its_predecessors_and_holds_nothing_meanwhile(cluster, ctl):
    done = ctl.submit("true", gpus=0)
    ctl("wait", done)
    first = ctl.submit(f"{WAIT_FOR_GO}; touch made", gpus=0)
    second = ctl("submit", ctl.job_file("test -e made", hosts=2, after=done), "--after", first)
    second = second.stdout.strip()
    assert ctl.status(second)["waiting_for"] == f"job {first} to succeed"
    ctl.run("true", hosts=2)
    cluster.controller.restart()
    ctl.write("go", "")
    ctl("wait", second)
    assert "there is no job 99" in ctl("submit", "job.yaml", "--after", 99, status=1).stderr
    assert "id is missing" in ctl("submit", "job.yaml", "--after", "", status=2).stderr


@pytest.mark.store
def test_a_failure_ends_the_whole_chain_behind_it_and_says_so(ctl):
    chain = [ctl.submit(f"{WAIT_FOR_GO}; exit 3", gpus=0)]
    for _ in range(2):
        chain.append(ctl.submit("touch ran", gpus=0, after=chain[-1]))
    ctl.write("go", "")
    assert "to run after job 2, which failed" in ctl("wait", chain[-1], status=125).stderr
    assert ctl.status(chain[1])["cause"]["kind"] == "PREDECESSOR_FAILED"
    assert "job 2 never started: " in ctl("logs", chain[1]).stderr
    assert "after job 1, which failed" in ctl.run("touch ran", 125, gpus=0, after=1).stderr
    assert not (ctl.work / "ran").exists()
