"""Environments, uneven hosts, addresses and interfaces."""

import contextlib
import json
import os
import pwd
import re
import subprocess

import pytest

from harness.waiting import wait_for

SHOW_INTERFACES = "echo $GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME"
EARLY_RETURN = 'case $- in *i*) ;; *) return;; esac\nconda() { echo "too late"; }\n'


def test_a_venv_comes_before_the_submitters_path_and_setup_sees_it(ctl):
    subprocess.run(["python3", "-m", "venv", "--without-pip", ctl.work / "env"], check=True)
    show = ["python", "-c", "import sys; print(sys.prefix)"]
    assert ctl.run(show, gpus=0, venv="env").stdout == f"{ctl.work}/env\n"
    run = ctl.run("true", hosts=["a"], gpus=0, venv="env", setup="type -P python")
    assert run.stdout == f"[a] {ctl.work}/env/bin/python\n"
    assert f"cannot run {ctl.work}/gone/bin/python" in ctl.run(show, venv="gone", status=125).stderr


def test_condas_base_is_not_whatever_environment_the_submitter_has_active(ctl):
    for prefix in ("miniconda3", "scratch/env"):
        ctl.write(f"../{prefix}/conda-meta/history", "")
    ctl.env["CONDA_PREFIX"] = f"{ctl.folder}/scratch/env"
    done = ctl.run("printenv CONDA_PREFIX", conda="base", gpus=0, env={"HOME": ctl.folder})
    assert done.stdout == f"{ctl.folder}/miniconda3\n"


def test_conda_needs_no_help_from_a_bashrc_that_returns_early(ctl):
    (ctl.folder / ".bashrc").write_text(EARLY_RETURN)
    ctl.write("../miniconda3/envs/x/conda-meta/history", "")
    ctl.write(
        "../miniconda3/envs/x/etc/conda/activate.d/hook.sh", "export HOOKED=$CONDA_DEFAULT_ENV"
    )
    ctl.write("../miniconda3/envs/x/bin/tool", "#!/bin/sh\necho $HOOKED $CONDA_PREFIX", 0o755)
    keys = {"gpus": 0, "env": {"HOME": ctl.folder}}
    assert ctl.run("tool", conda="x", **keys).stdout == f"x {ctl.folder}/miniconda3/envs/x\n"
    error = ctl.run("tool", conda="y", status=125, **keys).stderr
    assert "cannot activate the job's environment\n  conda: found no environment 'y'" in error
    error = ctl.run("tool", setup="source ~/.bashrc && conda activate x", status=125, **keys).stderr
    assert "~/.bashrc usually returns early" in error
    assert "Use the job key 'conda: NAME'" in error


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"precheck": ["true", "mytool --version"]}, "on b, precheck 'mytool --version' exited"),
        ({"command": "mytool --train"}, "on b, cannot find the program 'mytool'"),
        (
            {"command": "torchrun train.py", "launcher": "auto"},
            "on b, cannot run the torchrun line\n  cannot find 'torchrun' on PATH=",
        ),
    ],
)
def test_the_one_host_that_lacks_something_is_named(ctl, keys, message):
    for name in ("mytool", "torchrun"):
        ctl.write(f"a/{name}", "#!/usr/bin/env python3\n", 0o755)
    ctl.write("train.py", "open('started', 'w')")
    keys = {"command": "touch started", "setup": "PATH=$PWD/$MUSTER_HOST:$PATH", **keys}
    run = ctl.run(hosts=2, status=125, **keys)
    assert message in run.stderr
    assert ctl.status()["cause"]["host"] == "b"
    assert not (ctl.work / "started").exists()


def test_a_script_is_not_run_once_a_gpu_unless_that_is_meant(ctl):
    def runs(**keys):
        return ctl.run("sh -c 'echo $((6 * 7))ran'", launcher="auto", **keys).stdout.count("42ran")

    assert [runs(), runs(gpus=1), runs(ranks_per_host=2)] == [1, 1, 2]


def test_the_shells_tuning_travels_but_not_what_describes_its_machine(ctl):
    tuning = {
        "OMP_NUM_THREADS": "6",
        "MKL_NUM_THREADS": "5",
        "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
        "ASCEND_HOME_PATH": "/opt/ascend",
        "HCCL_CONNECT_TIMEOUT": "900",
    }
    local = ["ASCEND_RT_VISIBLE_DEVICES", "ASCEND_VISIBLE_DEVICES", "ASCEND_DEVICE_ID"]
    local += ["HCCL_IF_IP", "HCCL_LOGIC_SUPERPOD_ID", "NCCL_HOSTID"]
    ctl("run", ctl.job_file(["env"]), env=tuning | dict.fromkeys(local, "1"))
    seen = dict(line.split("=", 1) for line in ctl("logs", "--rank", 1).stdout.splitlines())
    assert tuning.items() <= seen.items()
    assert not seen.keys() & local


def test_uneven_hosts(make_cluster):
    ctl = make_cluster().add_hosts("big", gpus=8).add_hosts("small", gpus=2).ctl
    show = "echo $RANK $LOCAL_RANK $LOCAL_WORLD_SIZE $WORLD_SIZE $CUDA_VISIBLE_DEVICES"
    ctl.run(show, hosts=["big", "small"])
    assert ctl("logs", "--rank", 7).stdout == "7 7 8 10 0,1,2,3,4,5,6,7\n"
    assert ctl("logs", "--rank", 9).stdout == "9 1 2 10 0,1\n"
    ctl.run(show, hosts=[{"name": "big", "gpu_ids": "5,4", "ranks": 1}, "small"])
    assert ctl("logs", "--rank", 0).stdout == "0 0 1 3 5,4\n"
    ctl.write("hostfile", "small slots=1\nbig.example.org slots=3\n")
    ctl.run(show, hostfile="hostfile")
    assert ctl("logs", "--rank", 3).stdout == "3 2 3 4 0,1,2\n"


def test_the_first_lines_give_host_time_command_and_devices(ctl):
    ctl.run("echo hi", hosts=["b"], gpu_ids=[1, 0])
    first = ctl("logs").stderr.splitlines()[0]
    assert re.fullmatch(r"\[b\] job 1 on b at \d{4}-.*, ranks 0-1, GPUs 1,0: echo hi", first)


def test_dry_run_shows_each_host_and_hides_secrets(ctl):
    env = {"FROM_SHELL": None, "WANDB_API_KEY": "hush2", "PLAIN": "shown"}
    job_file = ctl.job_file("torchrun --nnodes 2 t.py --lr 1", launcher="auto", env=env)
    shown = ctl("submit", job_file, "--dry-run", env={"FROM_SHELL": "hush1"})
    for expected in ("4 ranks on 2 hosts", "host b (127.0.0.1), machine rank 1", "t.py --lr 1"):
        assert expected in shown.stdout
    for expected in ("FROM_SHELL=(hidden)", "PLAIN=shown", "RANK=3 LOCAL_RANK=1"):
        assert expected in shown.stdout
    assert "hush" not in shown.stdout + shown.stderr
    assert json.loads(ctl("jobs", "--json").stdout) == {"jobs": []}


def test_each_host_gets_its_own_interface_unless_the_user_chose(make_cluster, network):
    network.add("a", "eno1")
    ctl = make_cluster(network=network).add_hosts("a", "b").ctl
    lines = ctl.run(SHOW_INTERFACES, hosts=2).stdout.splitlines()
    assert sorted(lines) == ["[rank 0] eno1 =eno1", "[rank 1] eth0 =eth0"]
    run = ctl.run(SHOW_INTERFACES, hosts=2, env={"NCCL_SOCKET_IFNAME": "eth"})
    assert "[rank 0] eno1 eth\n" in run.stdout
    assert run.stderr.count("warning") == 1
    assert "NCCL_SOCKET_IFNAME=eth names an interface that a lacks (it has eno1, lo)" in run.stderr
    for address in ("localhost", "127.0.1.1"):
        assert "loopback" in ctl.run("true", hosts=2, master_addr=address, status=125).stderr


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"env": {"NCCL_CONF_FILE": "names.conf"}}, "unset"),
        ({"setup": "cd sub; export NCCL_CONF_FILE=../names.conf"}, "unset"),
        ({"env": {"NCCL_CONF_FILE": "silent.conf"}}, "=lo"),
        ({"env": {"NCCL_CONF_FILE": "missing.conf"}}, "=lo"),
        ({"env": {"NCCL_CONF_FILE": "names.conf", "NCCL_SOCKET_IFNAME": "l"}}, "l"),
    ],
)
def test_an_interface_in_the_jobs_nccl_file_is_left_to_nccl(ctl, keys, expected):
    ctl.write("names.conf", "NCCL_DEBUG=INFO\nNCCL_SOCKET_IFNAME=ib0")
    ctl.write("silent.conf", "#NCCL_SOCKET_IFNAME=ib0\nNCCL_DEBUG=INFO\n")
    (ctl.work / "sub").mkdir()
    show = "echo $GLOO_SOCKET_IFNAME ${NCCL_SOCKET_IFNAME-unset}"
    assert ctl.run(show, gpus=1, **keys).stdout == f"lo {expected}\n"


def test_each_host_heeds_its_own_nccl_files(make_cluster, network, folder):
    """The files are in mounts that only that test host sees."""
    line = "echo NCCL_SOCKET_IFNAME=ib0"
    account = pwd.getpwuid(os.geteuid())
    for name in ("system", "user"):
        etc = folder / f"etc-{name}"
        etc.mkdir()
        (etc / "passwd").write_text(f"{account.pw_name}:x:{account.pw_uid}:0::{etc}:/bin/sh\n")
        file = "nccl.conf" if name == "system" else ".nccl.conf"
        overlay = f"mount -t overlay overlay -o lowerdir={etc}:/etc /etc"
        network.add(name, before=f"{line} >{etc}/{file}; {overlay}")
    ctl = make_cluster(network=network).add_hosts("system", "user", "plain", gpus=1).ctl

    def shown(**env):
        run = ctl.run("echo $MUSTER_HOST ${NCCL_SOCKET_IFNAME-unset}", hosts=3, env=env)
        return dict(line.split()[2:] for line in run.stdout.splitlines())

    assert shown() == {"system": "unset", "user": "unset", "plain": "=eth0"}
    assert shown(NCCL_CONF_FILE="/dev/null") == {
        "system": "unset",
        "user": "=eth0",
        "plain": "=eth0",
    }


def test_an_nccl_file_that_hangs_holds_up_only_its_own_job(ctl):
    os.mkfifo(ctl.work / "hung.conf")
    job = ctl.submit("true", hosts="a", gpus=1, env={"NCCL_CONF_FILE": ctl.work / "hung.conf"})

    def open_once_it_is_being_read():
        with contextlib.suppress(OSError):
            return os.open(ctl.work / "hung.conf", os.O_WRONLY | os.O_NONBLOCK)

    with open(wait_for(open_once_it_is_being_read), "wb", buffering=0) as writer:
        assert ctl.run("echo ran", hosts="a", gpus=1).stdout == "ran\n"
        assert ctl.status(job)["state"] == "PREPARING"
        ctl("cancel", job)
        with pytest.raises(BrokenPipeError):
            writer.write(b"x")
