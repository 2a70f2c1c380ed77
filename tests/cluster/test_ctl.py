"""ctl as a person and a script meet it."""

import json
import os
import signal
import socket

import pytest

from harness import processes
from harness.waiting import WAIT_FOR_GO, wait_for


def test_with_no_cluster_it_says_what_to_do(lone_ctl):
    error = lone_ctl("jobs", status=1).stderr
    assert "no cluster is configured" in error
    assert "ctl up --local" in error
    lone_ctl.run("true", status=125)


def test_a_controller_that_is_down_or_mute_is_named(cluster, ctl):
    cluster.controller.stop()
    error = ctl("hosts", status=1).stderr
    assert f"cannot reach the controller at {cluster.address}: Connection refused" in error
    host, port = cluster.address.split(":")
    with socket.create_server((host, int(port))):
        assert "no answer in time" in ctl("hosts", status=1).stderr


def test_a_proxy_for_downloads_is_not_used(ctl):
    ctl("hosts", env={"https_proxy": "http://127.0.0.1:9", "http_proxy": "http://127.0.0.1:9"})


def test_mistyped_commands_and_flags_get_suggestions(lone_ctl):
    assert "did you mean 'submit'?" in lone_ctl("sumbit", status=2).stderr
    assert "did you mean '--rank'?" in lone_ctl("logs", "--rnak", "2", status=2).stderr
    assert "did you mean 'cancel'?" in lone_ctl("kill", status=2).stderr
    assert "Usage: ctl signal [OPTIONS] SIG [JOB]" in lone_ctl("signal", "--help").stdout
    assert "signal comes before the job" in lone_ctl("signal", 1, "USR1", status=2).stderr
    assert "FILE is required" in lone_ctl("submit", status=2).stderr
    assert "unexpected argument 'b'" in lone_ctl("logs", "a", "b", status=2).stderr
    assert lone_ctl("--version").stdout.startswith("ctl 0.")


def test_a_command_or_script_in_place_of_a_job_file_is_explained(lone_ctl):
    lone_ctl.write("train.py", "import torch\n")
    for words in (["python", "train.py"], ["torchrun", "--nnodes=2"]):
        assert "'command: python train.py'" in lone_ctl("run", *words, status=2).stderr
    assert "'command: python train.py'" in lone_ctl("submit", "train.py", status=2).stderr
    assert "No such file" in lone_ctl("submit", "job.yaml", status=2).stderr
    assert "name the job file in it" in lone_ctl("submit", ".", status=2).stderr
    for extra in (["--hosts", "2"], ["hosts=2"]):
        assert "--set KEY=VALUE" in lone_ctl("run", "job.yaml", *extra, status=2).stderr


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--hosts a --slurm",
        "--local 1 --dry-run",
        "--local 1 --listen :7470",
        "--slurm --host-dir x",
    ],
)
def test_up_refuses_flags_that_it_would_have_to_ignore(lone_ctl, folder, flags):
    assert "See 'ctl up --help'" in lone_ctl("up", *flags.split(), status=2).stderr
    assert [path.name for path in folder.iterdir()] == ["work"]


def test_a_bad_job_file_is_refused_before_anything_starts(lone_ctl):
    lone_ctl.write("job.yaml", "command: python train.py\nnnodes: 4\n")
    error = lone_ctl("submit", "job.yaml", status=2).stderr
    assert error == "ctl: job.yaml:2: unknown key 'nnodes'; did you mean 'hosts'?\n"


def test_submit_prints_only_the_id_and_json_has_its_zeros(ctl):
    assert ctl("submit", ctl.job_file("true", name="first", gpus=0)).stdout == "1\n"
    status = json.loads(ctl("wait", "--json").stdout)
    expected = {"id": "1", "name": "first", "state": "SUCCEEDED", "attempt": 1, "exit_code": 0}
    assert expected.items() <= status.items()
    assert status["ranks"][0]["rank"] == 0
    assert status["ranks"][0]["pid"] > 1
    assert [job["id"] for job in json.loads(ctl("jobs", "--json").stdout)["jobs"]] == ["1"]
    assert {"address": "127.0.0.1", "state": "READY"}.items() <= ctl.hosts()["a"].items()


@pytest.mark.store
def test_a_job_is_found_by_id_by_name_or_as_the_latest(ctl):
    assert "you have no jobs yet" in ctl("logs", status=1).stderr
    for number, name in enumerate(["tune", "tune", "eval"], 1):
        ctl.run(f"echo {number}", name=name, gpus=0)
    assert [ctl("logs", *job).stdout for job in ([1], ["tune"], [])] == ["1\n", "2\n", "3\n"]
    assert "there is no job 9" in ctl("status", 9, status=1).stderr
    assert "no job named 'other'" in ctl("wait", "other", status=125).stderr


def test_cancel_and_signal_do_not_guess(ctl):
    for name in ("one", "two"):
        ctl.submit(WAIT_FOR_GO, name=name, gpus=0)
    for command in (["cancel"], ["signal", "USR1"]):
        assert "give an id: 1 (one), 2 (two)" in ctl(*command, status=1).stderr
    ctl("cancel", "two")
    ctl("cancel")
    assert ctl.status(1)["state"] == "CANCELLED"
    assert "had already ended" in ctl("cancel", 1).stderr


def test_cancel_does_not_guess_for_one_name_of_several(ctl):
    for name in ("twin", "twin", "other", "last"):
        ctl.submit(WAIT_FOR_GO, name=name, gpus=0)
    assert "give an id: 1 (twin), 2 (twin)" in ctl("cancel", "twin", "other", 4, status=1).stderr
    ended = ["end_time" in ctl.status(job) for job in range(1, 5)]
    assert ended == [False, False, True, True]


@pytest.mark.parametrize("command", ["python3 rank.py", "python3 rank.py; true"])
def test_signal_reaches_every_rank_even_through_a_shell(ctl, command):
    ctl.write(
        "rank.py",
        "import signal, time\nsignal.signal(signal.SIGUSR1, lambda *_: print('asked'))\n"
        "print('ready')\ntime.sleep(600)",
    )
    job = ctl.submit(command, hosts=2, launcher="torch")
    ctl.wait_for_output(job, "ready", 4)
    ctl.wait_for_state(job, "RUNNING")
    ctl("signal", "SIGUSR1")
    ctl.wait_for_output(job, "asked", 4)
    assert {rank["state"] for rank in ctl.status()["ranks"]} == {"RUNNING"}


def test_a_rank_that_dies_of_ctl_signal_says_so(ctl):
    ctl.wait_for_state(ctl.submit(["sleep", "600"], gpus=0), "RUNNING")
    ctl("signal", "usr2")
    assert "killed by SIGUSR2, sent with ctl signal" in ctl("wait", status=140).stderr


def test_up_and_down(lone_ctl, folder):
    ctl = lone_ctl
    ctl("up", "--local", 3, "--devices", "0,1")
    assert list(ctl.hosts()) == ["local0", "local1", "local2"]
    assert "already up" in ctl("up", "--local", 1, status=1).stderr
    job = ctl.submit(["sleep", "600"], hosts=3)
    pids = [rank["pid"] for rank in ctl.wait_for_state(job, "RUNNING")["ranks"]]
    assert len(pids) == 6
    ctl("down")
    assert processes.mentioning(folder) == []
    assert not any(map(processes.command_of, pids))
    assert [path.name for path in folder.iterdir()] == ["work"]
    assert "No cluster is up" in ctl("down").stderr


def test_up_and_down_leave_other_things_alone(lone_ctl, ctl, folder):
    assert "another cluster's config" in ctl("up", "--local", 1, status=1).stderr
    assert "did not start" in ctl("down", status=1).stderr
    precious = lone_ctl.write("mine/precious", "")
    lone_ctl("up", "--local", 1, "--state-dir", "mine", status=1)
    lone_ctl("down", "--state-dir", "mine", status=1)
    assert precious.exists()
    assert "there is no" in lone_ctl("down", "--state-dir", "mistyped", status=1).stderr


def test_run_local_rehearses_and_leaves_nothing(lone_ctl, folder):
    job_file = lone_ctl.job_file(
        ["sh", "-c", "echo $MUSTER_HOST $MASTER_ADDR"],
        hosts="gpu[1-2]",
        gpus=2,
        launcher="torch",
        master_addr="10.9.9.9",
    )
    run = lone_ctl("run", "--local", job_file)
    assert "[rank 3] gpu2 127.0.0.1\n" in run.stdout
    assert "master_addr 10.9.9.9 is replaced" in run.stderr
    assert processes.mentioning(folder) == []
    assert [path.name for path in folder.iterdir()] == ["work"]


@pytest.mark.isolated
def test_run_local_leaves_nothing_even_when_killed(lone_ctl, folder):
    run = lone_ctl.start("run", "--local", lone_ctl.job_file("echo $$; exec sleep 600"))
    pid = int(wait_for(lambda: run.stdout))
    os.kill(run.process.pid, signal.SIGKILL)
    wait_for(lambda: not processes.mentioning(folder))
    assert not processes.command_of(pid)
    assert not list(folder.glob("muster-*"))
