"""One fault in a real PyTorch job of 8 ranks on 4 hosts, and what Muster makes of it."""

import contextlib
import shutil

from harness.ctl import ROOT
from harness.frameworks import TORCH, activate
from harness.guest import Guest
from harness.waiting import wait_for

HOSTS = ["h1", "h2", "h3", "h4"]
KINDS = {
    "exception": "EXCEPTION",
    "exception after destroy_process_group": "EXCEPTION",
    "segfault": "CRASHED",
    "SIGKILL": "KILLED",
    "kernel OOM kill": "OUT_OF_MEMORY",
    "early exit 0": "EARLY_EXIT",
    "stuck data loader": "HANG",
    "skipped collective": "HANG",
    "SIGSTOP": "HANG",
    "lost host": "HOST_LOST",
}


def make_bench(make_cluster, network):
    cluster = make_cluster(network=network).add_hosts(*HOSTS)
    cluster.ctl.limit = 600
    activate(cluster.ctl, TORCH)
    shutil.copy(ROOT / "tests/frameworks/workers/faulty.py", cluster.ctl.work)
    return cluster


def room_for(cluster, fault):
    """The victim of an OOM kill runs on a host with a kernel of its own."""
    return (
        Guest(cluster, "guest", "1200M") if fault == "kernel OOM kill" else contextlib.nullcontext()
    )


def strike(cluster, fault, victim, step):
    """Returns whether the verdict is right, the cause, and the report."""
    ctl = cluster.ctl
    hosts = HOSTS.copy()
    if fault == "kernel OOM kill":
        hosts[victim // 2] = "guest"
    for host in hosts:
        ctl.wait_for_host(host, "READY")
    keys = {"hang_timeout": "3s", "failure_grace": "1s"} if KINDS[fault] == "HANG" else {}
    command = ["python", "faulty.py", fault, str(victim), str(step)]
    env = {"TMPDIR": "/dev/shm"}
    run = ctl.start("run", ctl.job_file(command, hosts=hosts, ranks_per_host=2, env=env, **keys))
    if fault == "lost host":
        wait_for(lambda: "the fault comes now" in run.stdout, limit=ctl.limit)
        cluster.network.cut(hosts[victim // 2])
    assert run.wait(ctl.limit) != 0
    if fault == "lost host":
        cluster.network.heal(hosts[victim // 2])
    cause = ctl.status()["cause"]
    expected = (KINDS[fault], hosts[victim // 2], None if fault == "lost host" else victim)
    right = (cause["kind"], cause["host"], cause.get("rank")) == expected
    return right, cause, run.stderr[run.stderr.rindex(" failed after") :]
