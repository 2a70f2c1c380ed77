"""The fault matrix: ten runs of each fault with random victims, and one under torchrun."""

import os
import random
import re
import subprocess
import time

import pytest

from harness.faults import HOSTS, KINDS, make_bench, room_for, strike
from harness.waiting import wait_for

RUNS = int(os.environ.get("MUSTER_MATRIX_RUNS", "10"))
SEED = int(os.environ.get("MUSTER_MATRIX_SEED", "1"))
FAULTS = [fault for fault in KINDS if re.search(os.environ.get("MUSTER_MATRIX_FAULTS", ""), fault)]
# How long after the fault torchrun is given to say anything.
TORCHRUN_PATIENCE = 30


def test_rank_and_kind_are_right_and_never_confidently_wrong(make_cluster, network):
    cluster = make_bench(make_cluster, network)
    dice = random.Random(SEED)
    right_in_all = confidently_wrong = 0
    for fault in FAULTS:
        with room_for(cluster, fault):
            runs = [
                strike(cluster, fault, dice.randrange(8), dice.randrange(2, 20))
                for _ in range(RUNS)
            ]
        for right, cause, report in runs:
            right_in_all += right
            confidently_wrong += not right and not cause["suspect"]
            if not right:
                print(f"\nWRONG:{report}")
        right = sum(run[0] for run in runs)
        suspected = sum(run[1]["suspect"] for run in runs)
        print(f"\n== {fault}: {right} of {RUNS} right, {suspected} as a suspect\n{runs[0][2]}")
    assert confidently_wrong == 0
    assert right_in_all >= 0.95 * RUNS * len(FAULTS)


@pytest.mark.parametrize(
    "fault", [fault for fault in KINDS if fault not in ("kernel OOM kill", "cut network")]
)
def test_what_torchrun_reports(make_cluster, network, fault):
    """Rank 5 is the victim. To torchrun, an OOM kill is a SIGKILL."""
    ctl = make_bench(make_cluster, network).ctl
    launchers = {}
    for node, host in enumerate(HOSTS):
        line = f"torchrun --nnodes 4 --nproc_per_node 2 --node_rank {node} --master_addr 10.77.0.10"
        command = [
            "unshare",
            "--pid",
            "--fork",
            "--kill-child",
            *line.split(),
            "faulty.py",
            fault,
            5,
            5,
        ]
        with open(ctl.work / host, "w") as log:
            launchers[host] = subprocess.Popen(
                network.machines[host].wrap(command, ctl.work),
                env=ctl.env | {"GLOO_SOCKET_IFNAME": "eth0"},
                stdout=log,
                stderr=log,
            )
    try:
        # A stale lock file strikes before the first step.
        sign = "the fault comes now" if fault == "stale lock file" else "step 4"
        wait_for(lambda: sign in (ctl.work / "h3").read_text(), limit=ctl.limit)
        if fault == "lost host":
            network.cut("h3")
        deadline = time.monotonic() + TORCHRUN_PATIENCE
        wait_for(
            lambda: (
                time.monotonic() > deadline or all(p.poll() is not None for p in launchers.values())
            )
        )
        print(f"\n== torchrun, {fault}")
        for host, launcher in launchers.items():
            said = (ctl.work / host).read_text().partition("Root Cause")[2]
            named = re.findall(r"rank +: (\d+).*?exitcode +: (\S+)", said, re.S)
            print(f"{host}: exit {launcher.poll()}, root cause (rank, status) {named}")
    finally:
        for launcher in launchers.values():
            launcher.kill()
            launcher.wait()
