"""Hosts, ranks, GPUs and ports are given whole, never twice, and in turn."""

import socket
from pathlib import Path

import pytest

from harness.ports import free_port
from harness.waiting import WAIT_FOR_GO, wait_for

BIND = """
import os, socket, time
if os.environ["RANK"] == "0":
    server = socket.create_server(("", int(os.environ["MASTER_PORT"])))
    print("bound")
while not os.path.exists("go"):
    time.sleep(0.02)
"""


def test_named_hosts_take_machine_ranks_in_order(ctl):
    job = ctl.submit(["true"], hosts=["b", "a"])
    ctl("wait", job)
    assert [rank["host"] for rank in ctl.status(job)["ranks"]] == ["b", "b", "a", "a"]


def test_jobs_share_a_host_on_different_gpus(ctl):
    script = f"echo $CUDA_VISIBLE_DEVICES; {WAIT_FOR_GO}"
    jobs = [ctl.submit(script, hosts=["a"], gpus=1) for _ in range(3)]
    for job in jobs[:2]:
        ctl.wait_for_output(job, "\n")
    assert [ctl("logs", job).stdout for job in jobs[:2]] == ["0\n", "1\n"]
    assert "waiting for 1 GPU on a (in use by jobs 1, 2)" in ctl("status", jobs[2]).stdout
    assert "waiting for 1 GPU on a" in ctl("jobs").stdout
    assert "0/2" in ctl("hosts").stdout
    ctl("cancel", jobs[1])
    ctl.wait_for_output(jobs[2], "1\n")


@pytest.mark.parametrize("ranks", [7, 3])
def test_ranks_may_leave_gpus_spare(make_cluster, ranks):
    ctl = make_cluster().add_hosts("a", gpus=8).ctl
    last = ranks - 1
    script = f"echo $CUDA_VISIBLE_DEVICES $FLAGS_selected_gpus; [ $RANK != {last} ]"
    run = ctl.run(script, status=1, ranks_per_host=ranks, launcher="paddle")
    assert f"[rank {last}] 0,1,2,3,4,5,6,7 {last}\n" in run.stdout
    assert f"rank {last} on a (GPU {last}) exited" in run.stderr


def test_a_spare_gpus_failure_names_that_gpu_and_a_rank_of_its_host(make_cluster, nvml, folder):
    cluster = make_cluster().add_hosts("a", gpus=None, env=nvml("idle", "idle", "idle"))
    ctl = cluster.add_hosts("b", gpus=3).ctl
    job = ctl.submit(f"{WAIT_FOR_GO}; exit $((RANK == 1))", hosts=["a", "b"], ranks_per_host=2)
    ctl.wait_for_state(job, "RUNNING")
    (folder / "gpus.events").write_text("2 8 79\n")
    wait_for(lambda: ctl.hosts()["a"]["state"] == "DRAINED")
    ctl.write("go", "")
    assert "rank 0 on a (GPU 2) had its GPU fail" in ctl("wait", job, status=1).stderr


def test_a_later_job_fills_a_gap_but_cannot_starve_an_earlier_one(ctl):
    running = ctl.submit(WAIT_FOR_GO, hosts=["a"], gpus=2)
    waiting = ctl.submit(["true"], hosts=2, gpus=1)
    fits = ctl.submit(WAIT_FOR_GO, hosts=["b"], gpus=1)
    would_starve = ctl.submit(["true"], hosts=["b"], gpus=1)
    ctl.wait_for_state(fits, "RUNNING")
    assert ctl.status(waiting)["state"] == "QUEUED"
    assert "earlier jobs" in ctl.status(would_starve)["waiting_for"]
    ctl("cancel", running)
    ctl("wait", waiting)
    ctl("wait", would_starve)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"hosts": 3}, "it needs 3 hosts, and the cluster has 2"),
        ({"gpus": 4}, "a has 2 GPUs, and the job asks for 4"),
        ({"hosts": ["b"], "gpu_ids": [1, 5]}, "b has no GPU 5; it has 0,1"),
        ({"hosts": ["a", "bb"]}, "no host 'bb' (it has a, b); did you mean 'b'?"),
    ],
)
def test_a_job_that_can_never_fit_is_refused(ctl, keys, reason):
    refused = ctl("submit", ctl.job_file(["true"], **keys), status=1)
    assert reason in refused.stderr
    assert refused.stdout == ""
    assert len(ctl("jobs").stdout.splitlines()) == 1


def test_two_jobs_on_the_same_hosts_each_bind_their_port(ctl):
    jobs = [ctl.submit(["python3", "-c", BIND], hosts=["a", "b"], gpus=1) for _ in range(2)]
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    for job in jobs:
        ctl.wait_for_output(job, "bound")
        assert not low <= ctl.status(job)["master_port"] <= high
    ctl.write("go", "")
    for job in jobs:
        ctl("wait", job)


def test_a_fixed_port_is_checked_and_waited_for(ctl):
    port = free_port()
    with socket.create_server(("127.0.0.1", port)):
        run = ctl.run("touch started", status=125, hosts=["a"], master_port=port)
    assert f"on a, cannot bind port {port}: Address already in use" in run.stderr
    assert not (ctl.work / "started").exists()

    first = ctl.submit(WAIT_FOR_GO, gpus=0, master_port=port)
    second = ctl.submit("echo $MASTER_PORT", gpus=0, master_port=port)
    assert f"port {port} on" in ctl.status(second)["waiting_for"]
    ctl("cancel", first)
    ctl("wait", second)
    assert ctl("logs", second).stdout == f"{port}\n"


def test_an_agent_beside_the_controller_is_reached_where_the_controller_is(make_cluster, network):
    cluster = make_cluster(network=network).add_hosts("far")
    cluster.agent("near", "--allow-root").start()
    for hosts, master in [(["near", "far"], "10.77.0.1"), (["far", "near"], "10.77.0.10")]:
        cluster.ctl.run("echo $MASTER_ADDR", hosts=hosts)
        assert cluster.ctl("logs", "--rank", 1).stdout == master + "\n"
