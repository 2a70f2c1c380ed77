"""`launcher: script`: how a script's launchers become ranks. tests/frameworks has the real ones."""

import os
import re
import shutil
import signal

import pytest

from harness.ctl import ROOT
from harness.waiting import WAIT_FOR_GO, wait_for

SAY = """sh -c 'echo "rank $RANK of $WORLD_SIZE on $MUSTER_HOST"'"""
JOIN = """
import os, sys, time
from tiny_launcher import Keeper
rank, size = (int(os.path.expandvars(word)) for word in sys.argv[1:3])
keeper = Keeper()
keeper.send(joining={"rank": rank, "size": size})
keeper.receive()
time.sleep(int(sys.argv[3]))
"""


@pytest.fixture
def ctl(ctl):
    shutil.copy(ROOT / "tests/harness/tiny_launcher.py", ctl.work)
    ctl.write("launch", '#!/bin/sh\nexec python3 -S tiny_launcher.py "$@"\n', 0o755)
    ctl.write("join.py", JOIN)
    return ctl


def run(ctl, script, status=0, **keys):
    done = ctl.run(script, status=status, **{"launcher": "script", "hosts": ["a", "b"], **keys})
    return done, ctl.status()


def rank_log(ctl, rank):
    return ctl("logs", "--rank", rank).stdout


def test_the_workers_of_each_hosts_launcher_are_the_ranks_of_one_world(ctl, cluster):
    done, job = run(ctl, f"echo before $RANK/$WORLD_SIZE; ./launch -- {SAY}; echo after $?")
    assert [(rank["host"], rank["state"]) for rank in job["ranks"]] == [
        (host, "EXITED") for host in "aabb"
    ]
    assert rank_log(ctl, 2) == "rank 2 of 4 on b\n"
    for line in ["before 0/2", "before 1/2", "rank 3 of 4 on b"]:
        assert done.stdout.count(line) == 1
    assert done.stdout.count("after 0") == 2
    assert job["warnings"] == []
    assert cluster.job_processes() == []


def test_the_job_overrides_the_script_with_one_warning(ctl):
    wish = """hosts=1 ranks_per_host=8 machine_rank=0 'master_addr="localhost"' master_port=9"""
    command = "sh -c 'echo $RANK $CUDA_VISIBLE_DEVICES'"
    _, job = run(ctl, f"CUDA_VISIBLE_DEVICES=0,1,2,3 ./launch {wish} -- {command}", gpu_ids=[1])
    assert rank_log(ctl, 1) == "1 1\n"
    assert job["warnings"] == [
        "the job overrides what the script gave tiny: the number of hosts 1 becomes 2; "
        "on b, machine rank 0 becomes 1; the number of ranks a host 8 becomes 1; "
        f"the list of GPUs '0,1,2,3' becomes '1'; master localhost becomes {job['master_addr']}; "
        f"port 9 becomes {job['master_port']}"
    ]


@pytest.mark.parametrize(
    ("keys", "gpus", "wished", "expected"),
    [
        ({}, "0,1", 1, "1 0,1"),
        ({}, "1", 2, "1 1"),
        ({"gpus": 0}, "", 3, "3 "),
        ({"ranks_per_host": 2}, "1", 1, "2 0,1"),
        ({"gpu_ids": [1]}, "0", 1, "1 1"),
    ],
)
def test_the_launchers_count_and_gpus_hold_where_the_job_allows(ctl, keys, gpus, wished, expected):
    command = """sh -c 'echo "$WORLD_SIZE $CUDA_VISIBLE_DEVICES"'"""
    script = f"CUDA_VISIBLE_DEVICES={gpus} ./launch ranks_per_host={wished} -- {command}"
    run(ctl, script, hosts=1, **keys)
    assert rank_log(ctl, 0) == expected + "\n"


def test_launchers_in_a_row_may_differ_in_size_and_no_line_is_lost(ctl):
    script = "; ".join(f"./launch ranks_per_host={n} -- {SAY}" for n in (1, 3, 2))
    done, job = run(ctl, script, gpus=0)
    assert rank_log(ctl, 1) == "rank 1 of 2 on b\nrank 1 of 6 on a\nrank 1 of 4 on a\n"
    assert rank_log(ctl, 5) == "rank 5 of 6 on b\n"
    assert len(re.findall(r"rank \d of", done.stdout)) == 12
    assert "lost" not in done.stdout
    assert job["rank_count"] == 4


@pytest.mark.parametrize(
    "shape",
    [
        "LAUNCH 2>&1 | tee log-$RANK; exit 0",
        "LAUNCH >log-$RANK 2>&1; exit 0",
        "nohup LAUNCH >log-$RANK 2>&1 &",
        "exec > >(tee log-$RANK) 2>&1; (sleep 0.3; LAUNCH) &",
    ],
)
def test_a_failed_rank_fails_the_job_and_the_scripts_own_log_is_written(ctl, cluster, shape):
    ctl.write(
        "worker.sh",
        "seq -f line-$RANK-%g 3000; touch ready-$RANK; [ $RANK = 3 ] || exec sleep 600\n"
        "until [ $(ls ready-* | wc -l) = 4 ]; do sleep 0.02; done; echo the-end >&2; exit 7",
    )
    done, job = run(ctl, shape.replace("LAUNCH", "./launch -- sh worker.sh"), status=7)
    assert (job["cause"]["rank"], job["cause"]["host"]) == (3, "b")
    own_log = (ctl.work / "log-1").read_text()
    assert "the-end" in own_log
    assert own_log.count("\n") >= 6001
    assert done.stdout.count("line-") == 12000
    assert cluster.job_processes() == []


def test_a_job_waits_for_its_launcher_in_the_background_but_not_for_a_bystander(ctl, cluster):
    script = f"python3 -c 'import time; time.sleep(600)' & (./launch -- {SAY}; touch end-$RANK) &"
    run(ctl, script)
    assert rank_log(ctl, 3) == "rank 3 of 4 on b\n"
    assert len(list(ctl.work.glob("end-*"))) == 2
    assert cluster.job_processes() == []


def test_a_job_does_not_wait_for_the_tee_behind_a_watcher(ctl):
    run(ctl, "exec > >(tee log) 2>&1; tail -f /dev/null 2>&1 | tee watched & echo last", hosts=1)
    assert (ctl.work / "log").read_text() == "last\n"


@pytest.mark.parametrize(("start", "sees"), [("ssh $host cd $PWD ';'", ""), ("srun -w $host", "1")])
def test_only_the_workers_of_a_step_get_slurms_variables(ctl, start, sees):
    ctl.write("worker", "#!/bin/sh\necho job=$SLURM_JOB_ID $SLURM_ARRAY_TASK_ID", 0o755)
    script = f"for host in a b; do {start} ./launch -- ./worker & done; wait"
    ctl.run(script, launcher="head", hosts=["a", "b"], env={"SLURM_ARRAY_TASK_ID": 7})
    assert rank_log(ctl, 3) == f"job={sees} 7\n"


def test_a_script_that_ends_by_following_its_log_lasts_as_long_as_its_ranks(ctl, cluster):
    run(ctl, f"touch log; nohup ./launch -- {SAY} >>log & tail -f log", hosts=1)
    assert "rank 1 of 2" in (ctl.work / "log").read_text()
    assert cluster.job_processes() == []


@pytest.mark.parametrize("tail", ["tail --pid=$(<pid) -f /dev/null", "tail -n 1 fifo"])
def test_a_tail_that_ends_by_itself_is_waited_for(ctl, tail):
    script = f"./launch -- true; mkfifo fifo; (sleep 5 3<>fifo & echo $! >pid); {tail}; touch after"
    run(ctl, script, hosts=1)
    assert (ctl.work / "after").exists()


def test_a_reader_that_takes_nothing_holds_no_rank_up(ctl):
    flood = "sh -c 'head -c 9000000 /dev/zero; touch go'"
    run(ctl, f"./launch ranks_per_host=1 -- {flood} | ({WAIT_FOR_GO}; cat >copy)", hosts=1)
    assert len(rank_log(ctl, 0)) == 9000000
    copy = (ctl.work / "copy").read_bytes()
    dropped = int(re.search(rb"\[muster: (\d+) bytes of output were not copied here", copy)[1])
    assert copy.count(0) + dropped == 9000000


def test_a_script_that_fails_is_named_and_its_peers_are_stopped(ctl, cluster):
    _, job = run(ctl, f"[ $RANK = 0 ] || no-such-tool || exit; ./launch -- {SAY}", status=127)
    assert job["cause"]["message"] == "the script on b exited with status 127"
    assert "no-such-tool: command not found" in job["cause"]["last_output"]
    assert "rank" not in job["cause"]
    assert cluster.job_processes() == []


def test_a_restart_runs_the_script_again(ctl):
    fail_once = "sh -c '[ $MUSTER_ATTEMPT$RANK != 12 ]'"
    _, job = run(ctl, f"echo x >>runs-$RANK; ./launch -- {fail_once}", restarts=1)
    assert job["attempts"][0]["cause"]["rank"] == 2
    assert (ctl.work / "runs-1").read_text() == "x\nx\n"


def test_a_launcher_that_only_one_host_starts_fails_the_job(ctl):
    _, job = run(ctl, "[ $RANK = 1 ] || ./launch -- true", status=125, restarts=3)
    assert job["cause"]["kind"] == "SPLIT_WORLD"
    assert job["cause"]["message"] == (
        "a started tiny for 'true', but the script on b ended without doing so"
    )
    assert job["attempt"] == 1


def test_a_step_for_one_host_runs_by_itself_before_or_after_the_training(ctl):
    def step(name):
        return f"[ $RANK = 1 ] || ./launch hosts=1 -- sh -c 'echo $0 $RANK' {name}"

    done, job = run(ctl, f"{step('prepare')}; ./launch hosts=2 -- {SAY}; {step('evaluate')}")
    assert done.stdout.count("prepare alone") == done.stdout.count("evaluate alone") == 1
    assert rank_log(ctl, 3) == "rank 3 of 4 on b\n"
    assert len(job["warnings"]) == 2


def test_two_launchers_at_once_are_refused(ctl):
    _, job = run(ctl, "./launch -- sleep 600 & ./launch -- sleep 600", status=1, hosts=1)
    assert "while another launcher was at work" in job["cause"]["message"]


def test_a_launch_waits_for_a_controller_that_is_away(ctl, cluster):
    script = f"{WAIT_FOR_GO}; touch asking-$RANK; ./launch -- true; ./launch -- {SAY}"
    job = ctl.submit(script, launcher="script", hosts=["a", "b"])
    ctl.wait_for_state(job, "RUNNING")
    cluster.controller.stop()
    ctl.write("go", "")
    wait_for(lambda: len(list(ctl.work.glob("asking-*"))) == 2)
    cluster.controller.start()
    ctl("wait", job)
    assert rank_log(ctl, 3) == "rank 3 of 4 on b\n"


def test_a_host_that_starts_after_the_head_has_finished_still_winds_up(ctl, cluster):
    check = f"[ $MUSTER_HOST = b ] || {WAIT_FOR_GO}"
    job = ctl.submit("touch ran", launcher="head", hosts=["a", "b"], precheck=[check])
    wait_for(lambda: ctl.status(job).get("waiting_for") == "a to get ready")
    (keeper,) = cluster.keepers("b")
    os.kill(keeper, signal.SIGSTOP)
    ctl.write("go", "")
    wait_for(lambda: (ctl.work / "ran").exists() and not cluster.keepers("a"))
    os.kill(keeper, signal.SIGCONT)
    ctl("wait", job)


@pytest.mark.parametrize(
    ("script", "joins"),
    [
        (
            "./launch -- python3 join.py 0 1 600",
            r"on [ab], \d ranks? joined a world of 1 as rank 0",
        ),
        ("python3 join.py 0 1 600", "on a, 1 process joined a world of 1 as rank 0; on b, 1 pro"),
        ("[ $RANK = 1 ] || python3 join.py 0 1 0", "on a, 1 process joined a world of 1 as rank 0"),
        ("python3 join.py 0 2 600 & python3 join.py 1 2 600", "joined a world of 2 as rank"),
    ],
)
def test_separate_worlds_fail_the_job(ctl, script, joins):
    _, job = run(ctl, script, status=125)
    assert job["cause"]["kind"] == "SPLIT_WORLD"
    assert re.search(joins, job["cause"]["message"])


def test_a_world_of_one_is_fine_beside_the_jobs_own(ctl):
    alone = "python3 join.py 0 1 0"
    script = f"[ $RANK = 1 ] || {alone}; ./launch -- python3 join.py '$RANK' 4 0; {alone}"
    assert run(ctl, script)[1]["warnings"] == []


def test_separate_worlds_under_another_launcher_are_only_a_warning(ctl):
    _, job = run(ctl, "python3 join.py 0 1 0", launcher="host")
    (warning,) = job["warnings"]
    assert "on a, 1 process joined a world of 1 as rank 0; on b, 1 process" in warning
    assert "launcher: script" in warning


def test_a_launcher_that_escapes_the_hook_is_found_and_explained(ctl):
    worker = "TORCHELASTIC_RUN_ID=x RANK=0 WORLD_SIZE=1 sleep 600"
    _, job = run(ctl, f"python3 -I -c 'import os; os.system(\"exec env {worker}\")'", status=125)
    assert re.search("on [ab], 1 worker joined a world of 1", job["cause"]["message"])
    assert "started with -I, which keeps Muster's hook out" in job["cause"]["last_output"]


def test_a_standalone_torchrun_with_no_hook_fails_the_job_before_it_starts_a_worker(ctl):
    ctl.write("torchrun", "import time; time.sleep(600)")
    _, job = run(ctl, "env -i /usr/bin/python3 torchrun --standalone train.py", status=125)
    assert "torchrun runs with --standalone" in job["cause"]["message"]
    assert "the script cleared its variables" in job["cause"]["last_output"]


def test_a_script_with_no_launcher_is_warned_of(ctl):
    (warning,) = run(ctl, "true")[1]["warnings"]
    assert "each host ran it by itself" in warning


def test_a_command_that_would_run_once_a_gpu_is_taken_for_a_script(ctl):
    ctl.write("train.sh", f"./launch -- {SAY}")
    run(ctl, "bash train.sh", launcher="auto")
    assert rank_log(ctl, 3) == "rank 3 of 4 on b\n"
