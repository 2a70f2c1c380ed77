"""When one rank fails or the job is stopped, every process ends, and the report says how."""

import contextlib
import os
import shlex
import signal
import subprocess

import pytest

from harness.processes import is_locked
from harness.waiting import WAIT_FOR_GO, wait_for

pytestmark = pytest.mark.isolated

HOLD_A_LOCK = "(setsid flock lock$RANK sh -c 'echo locked; exec sleep 600' &); "

SAVER = """
import os, signal, time
def save(*_):
    with open("checkpoint" + os.environ["RANK"], "w", buffering=1) as file:
        file.write("first half, ")
        print("saving")
        while not os.path.exists("go"):
            time.sleep(0.02)
        file.write("second half")
    raise SystemExit(0)
signal.signal(signal.SIGTERM, save)
print("ready")
time.sleep(600)
"""


def states(status):
    return [rank["state"] for rank in status["ranks"]]


def test_one_failing_rank_ends_those_that_never_talk_to_it(cluster, ctl):
    run = ctl.run("[ $RANK = 2 ] && { echo boom >&2; exit 1; }; sleep 600", hosts=2, status=1)
    assert "rank 2 on b (GPU 0) exited with status 1\n  boom\n" in run.stderr
    assert "\n3 other ranks were stopped.\n" in run.stderr
    assert "ctl logs 1 --rank 2" in run.stderr
    assert cluster.job_processes() == []
    status = ctl.status()
    assert (status["state"], status["exit_code"]) == ("FAILED", 1)
    assert (status["cause"]["rank"], status["cause"]["host"]) == (2, "b")
    assert states(status) == ["STOPPED", "STOPPED", "EXITED", "STOPPED"]


def kill_rank_and_check(cluster, victim):
    ctl = cluster.ctl
    job_file = ctl.job_file(HOLD_A_LOCK + "exec sleep 600", hosts=["a", "b"])
    for job in (1, 2):
        run = ctl.start("run", job_file)
        wait_for(lambda: run.stdout.count("locked") == 4)  # noqa: B023
        rank = ctl.wait_for_state(job, "RUNNING")["ranks"][victim]
        assert all(is_locked(ctl.work / f"lock{i}") for i in range(4))
        os.kill(rank["pid"], signal.SIGKILL)
        assert run.wait() == 137
        who = f"rank {victim} on {rank['host']} (GPU {victim % 2})"
        assert f"{who} was killed by SIGKILL, not by Muster" in run.stderr
        assert "queued" not in run.stderr
        assert cluster.job_processes() == []
        assert not any(is_locked(ctl.work / f"lock{i}") for i in range(4))


@pytest.mark.parametrize("victim", range(4))
def test_killing_any_rank_leaves_nothing_and_the_job_can_run_again(cluster, victim):
    kill_rank_and_check(cluster, victim)


def test_that_holds_without_root(make_cluster, other_user):
    cluster = make_cluster(user=other_user).add_hosts("a", "b", gpus=2)
    assert cluster.ctl.run("id -un", gpus=0).stdout == other_user + "\n"
    cluster = make_cluster(user=other_user).add_hosts("a", "b", gpus=2)
    kill_rank_and_check(cluster, 3)


def test_ranks_that_ignore_the_signal_or_are_frozen_get_sigkill(cluster, ctl):
    script = f"""
        [ $RANK = 1 ] && trap '' TERM
        echo ready
        [ $RANK = 0 ] && {{ {WAIT_FOR_GO}; exit 3; }}
        exec sleep 600"""
    job = ctl.submit(script, hosts=2, failure_grace="1s")
    ctl.wait_for_output(job, "ready", 4)
    os.kill(ctl.wait_for_state(job, "RUNNING")["ranks"][2]["pid"], signal.SIGSTOP)
    ctl.write("go", "")
    ctl("wait", job, status=3)
    assert "Ranks 1-2 were killed with SIGKILL, 1s after SIGTERM." in ctl("status").stdout
    assert states(ctl.status())[:3] == ["EXITED", "KILLED", "KILLED"]
    assert cluster.job_processes() == []


def test_processes_that_keep_forking_are_all_caught(cluster, ctl):
    hop = ctl.write("hop", "trap '' TERM; [ $1 = 0 ] || { setsid sh $0 $(($1 - 1)) & }; sleep 9")
    ctl.run(f"sh {hop} 200 & sleep 0.1; exit 1", status=1, gpus=0, failure_grace=0)
    assert cluster.job_processes() == []


def test_ranks_that_finish_early_are_no_failure(cluster, ctl):
    job = ctl.submit(f"[ $RANK != 0 ] || {{ {WAIT_FOR_GO}; echo saved; }}", hosts=2)
    wait_for(lambda: states(ctl.status(job)) == ["RUNNING", "EXITED", "EXITED", "EXITED"])
    wait_for(lambda: not cluster.keepers("b"))
    assert ctl.status(job)["state"] == "RUNNING"
    ctl.write("go", "")
    ctl("wait", job)
    assert ctl("logs", "--rank", 0).stdout == "saved\n"


def test_a_successful_job_leaves_no_daemon_behind(cluster, ctl):
    ctl.run("setsid sleep 600 & true", hosts=2, setup="(setsid sleep 600 &)")
    assert cluster.job_processes() == []


@pytest.mark.parametrize("command", ["python3 save.py", "python3 save.py; echo after"])
def test_a_cancel_lets_the_handler_save_within_the_grace(ctl, command):
    ctl.write("save.py", SAVER)
    job = ctl.submit(command, hosts=2, gpus=0, ranks_per_host=1, stop_grace="10m")
    ctl.wait_for_output(job, "ready", 2)
    cancel = ctl.start("cancel")
    ctl.wait_for_output(job, "saving", 2)
    assert ctl.status(job)["state"] == "STOPPING"
    assert cancel.process.poll() is None
    ctl.write("go", "")
    assert cancel.wait() == 0
    assert (ctl.work / "checkpoint1").read_text() == "first half, second half"
    # Their exit status 0 is no success.
    assert "SIGKILL" not in ctl("wait", job, status=130).stderr
    assert ctl.status(job)["state"] == "CANCELLED"


def test_a_handler_that_outlasts_the_grace_is_reported_killed(ctl):
    ctl.write("save.py", SAVER)
    job = ctl.submit("python3 save.py", gpus=0, stop_grace=1)
    ctl.wait_for_output(job, "ready")
    assert "Rank 0 was killed with SIGKILL, 1s after SIGTERM." in ctl("cancel").stderr


def test_a_ranks_helpers_are_spared_while_it_saves(cluster, ctl):
    ctl.write("save.py", "import subprocess; loader = subprocess.Popen(['sleep', '600'])" + SAVER)
    job = ctl.submit(["python3", "save.py"], gpus=0, stop_grace="10m")
    ctl.wait_for_output(job, "ready")
    cancel = ctl.start("cancel")
    ctl.wait_for_output(job, "saving")
    assert len(cluster.job_processes()) == 2
    ctl.write("go", "")
    assert cancel.wait() == 0
    assert cluster.job_processes() == []


def test_cancel_now_skips_the_grace(ctl):
    job = ctl.submit("trap '' TERM; echo ready; sleep 600", gpus=0, stop_grace="10m")
    ctl.wait_for_output(job, "ready")
    assert "with no grace" in ctl("cancel", "--now").stderr


def test_timeout_sends_the_stop_signal_and_exits_124(ctl):
    script = "trap 'echo got USR1; exit 0' USR1; sleep 600 & wait"
    run = ctl.run(script, status=124, gpus=0, timeout="2s", stop_signal="USR1")
    assert run.stdout == "got USR1\n"
    assert "reached its timeout of 2s" in run.stderr


def test_ctrl_c_cancels_and_a_second_kills(cluster, ctl):
    script = "trap 'echo asked' TERM; echo ready; while :; do sleep 0.05; done 2>/dev/null"
    run = ctl.start("run", ctl.job_file(script, gpus=0, stop_grace="10m"))
    wait_for(lambda: "ready" in run.stdout)
    run.process.send_signal(signal.SIGINT)
    wait_for(lambda: "asked" in run.stdout)
    assert ctl.status()["state"] == "STOPPING"
    run.process.send_signal(signal.SIGINT)
    assert run.wait() == 130
    assert cluster.job_processes() == []


def chatty_run(ctl):
    """Returns a shell's words for `ctl run` of a job that keeps printing."""
    script = "trap 'seq 1000; exit 1' TERM; while :; do seq 20000; sleep 0.05; done"
    return shlex.join(map(str, ctl.command("run", ctl.job_file(script, gpus=0))))


@pytest.mark.parametrize("reader", ["tee log", "(trap '' INT; sleep 600)"])
def test_ctrl_c_cancels_behind_a_reader_that_dies_or_is_stuck(ctl, reader):
    line = f"{chatty_run(ctl)} 2>&1 | {reader}"
    shell = subprocess.Popen(
        ["bash", "-c", line], cwd=ctl.work, env=ctl.env, stdout=subprocess.DEVNULL, process_group=0
    )
    try:
        wait_for(lambda: ctl("logs", status=None).stdout.count("20000") >= 5)
        os.killpg(shell.pid, signal.SIGINT)
        assert ctl("wait", status=None).returncode == 130
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()


def test_a_reader_that_leaves_ends_ctl_and_not_the_job(ctl):
    line = f"{chatty_run(ctl)} | head -1"
    done = subprocess.run(["bash", "-o", "pipefail", "-c", line], env=ctl.env, timeout=ctl.limit)
    assert done.returncode == 128 + signal.SIGPIPE
    ctl.wait_for_state("1", "RUNNING")
    ctl("cancel", "1")


def test_a_hang_up_leaves_the_job_running(ctl):
    run = ctl.start("run", ctl.job_file(f"echo before; {WAIT_FOR_GO}; echo after", gpus=0))
    wait_for(lambda: "before" in run.stdout)
    run.process.send_signal(signal.SIGHUP)
    run.wait()
    follow = ctl.start("logs", "-f")
    wait_for(lambda: "before" in follow.stdout)
    ctl.write("go", "")
    assert follow.wait() == 0
    assert follow.stdout == "before\nafter\n"
    ctl("wait")


def test_the_victim_that_exits_first_is_not_blamed(ctl):
    script = """
        if [ $RANK != 0 ]; then echo 'Connection closed by peer' >&2; touch gone$RANK; exit 1; fi
        until [ -e gone1 ] && [ -e gone2 ] && [ -e gone3 ]; do sleep 0.02; done
        sleep 0.2; echo 'ValueError: the real cause' >&2; exit 7"""
    run = ctl.run(script, hosts=2, status=7)
    assert "rank 0 on a (GPU 0) exited with status 7\n  ValueError: the real cause" in run.stderr


def test_a_cut_link_ends_the_job_and_the_host_cleans_up_when_it_heals(make_cluster, network):
    cluster = make_cluster(network=network, flags=["--host-timeout", "3s"])
    ctl = cluster.add_hosts("a", "b", "c", gpus=1).ctl
    run = ctl.start("run", ctl.job_file("echo ready; exec sleep 600", hosts=3))
    wait_for(lambda: run.stdout.count("ready") == 3)
    network.cut("b")
    assert run.wait() == 125
    assert "host b stopped answering" in run.stderr
    cause = ctl.status()["cause"]
    assert (cause["kind"], cause["host"]) == ("HOST_LOST", "b")
    assert cluster.job_processes() == cluster.job_processes("b") != []
    assert ctl.hosts()["b"]["state"] == "LOST"

    # Its GPU stays taken until the old rank is gone.
    job = ctl.submit("! pgrep -f 'slee[p] 600' --ns $$ --nslist net", hosts=["b"])
    assert "b has stopped answering" in ctl.status(job)["waiting_for"]
    network.heal("b")
    ctl("wait", job)
    assert cluster.job_processes() == []
    assert ctl.hosts()["b"]["state"] == "READY"


def test_an_interrupt_while_the_controller_is_away_still_cancels(cluster, ctl):
    run = ctl.start("run", ctl.job_file("echo up; sleep 600", gpus=1))
    wait_for(lambda: "up" in run.stdout)
    cluster.controller.stop()
    run.process.send_signal(signal.SIGTERM)
    # Once for the output that it follows, and once for the cancel.
    wait_for(lambda: run.stderr.count("lost the controller") == 2)
    cluster.controller.start()
    run.wait()
    assert ctl.status()["state"] == "CANCELLED"
