"""What the hook costs a training step.

Whole steps vary by more than the hook costs, so the first table times the hook itself: its calls in
the training thread, and the CPU time of its own thread, all of which is counted as lost to
training. The second compares whole steps with those under `hook: false`, in two jobs that are
paused in turn, several times a second, so that a drift in the machine's speed favours neither.
"""

import contextlib
import json
import operator
import os
import shutil
import signal
import statistics
import tempfile
import time
from pathlib import Path

from measuring import print_table, spread

from harness.cluster import Cluster
from harness.frameworks import TORCH, activate
from harness.scripts import WORKERS
from harness.waiting import wait_for

# Each one's name for timed_steps.py, and its number of ranks.
FRAMEWORKS = {
    "DDP": ("ddp", 2),
    "Trainer": ("trainer", 1),
    "DeepSpeed": ("deepspeed", 1),
    "Lightning": ("lightning", 1),
}
PROBE_SECONDS = 8
PAIRS = 6
PAIR_SECONDS = 6
TURN_SECONDS = 0.25


def submit(ctl, framework, *arguments, **keys):
    name, ranks = FRAMEWORKS[framework]
    env = {"HOME": ctl.folder, "PYTHONPATH": WORKERS / "no_shm"}
    command = ["python", str(ctl.work / "timed_steps.py"), name, *map(str, arguments)]
    return ctl.submit(command, gpus=0, ranks_per_host=ranks, env=env, **keys)


def probe(ctl, framework):
    ctl("wait", submit(ctl, framework, PROBE_SECONDS, "probe"))
    times = json.loads((ctl.work / "times.json").read_text())
    assert times["in_hook"] > 0 and times["watcher_share"] > 0, "the hook did not run"
    share = times["in_hook"] / times["step"] + times["watcher_share"]
    return [
        framework,
        f"{times['step'] * 1e3:.1f} ms",
        f"{times['in_hook'] * 1e6:.0f} µs",
        f"{times['watcher_share']:.2%}",
        f"{share:.2%}",
    ]


def take_turns(ctl, hooks):
    """Runs a DDP job for each of `hooks`, and returns each one's mean step in each of its turns."""
    folders = [Path(tempfile.mkdtemp(dir=ctl.work)) for _ in hooks]
    jobs, ranks = [], []
    for folder, hook in zip(folders, hooks, strict=True):
        jobs.append(submit(ctl, "DDP", PAIR_SECONDS, hook=hook, workdir=folder))
        wait_for((folder / "warm").exists)
        ranks.append([rank["pid"] for rank in ctl.status(jobs[-1])["ranks"]])
        send(ranks[-1], signal.SIGSTOP)
    turns = [[] for _ in hooks]
    while not any((folder / "times.json").exists() for folder in folders):
        for pids, own in zip(ranks, turns, strict=True):
            start = time.perf_counter()
            send(pids, signal.SIGCONT)
            time.sleep(TURN_SECONDS)
            send(pids, signal.SIGSTOP)
            own.append((start, time.perf_counter()))
    means = []
    for job, folder, pids, own in zip(jobs, folders, ranks, turns, strict=True):
        send(pids, signal.SIGCONT)
        ctl("wait", job)
        ends = json.loads((folder / "times.json").read_text())["ends"]
        # The last turn may have had no steps left.
        within = [[end for end in ends if start < end < stop] for start, stop in own[:-1]]
        means.append([(steps[-1] - steps[0]) / (len(steps) - 1) for steps in within])
    return means


def send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def compare(ctl, title, hook):
    ratios = []
    for pair in range(PAIRS):
        # Each side is started first as often.
        order = -1 if pair % 2 else 1
        bare, other = take_turns(ctl, (False, hook)[::order])[::order]
        ratios.append(statistics.median(map(operator.truediv, other, bare)))
    return [title, spread(ratios, "‰", 1000)]


def run(folder, network):
    with contextlib.closing(Cluster(folder, network=network)) as cluster:
        ctl = cluster.add_hosts("h1").ctl
        ctl.limit = 600
        activate(ctl, TORCH)
        shutil.copy(Path(__file__).with_name("timed_steps.py"), ctl.work)
        heading = ["", "A step", "The hook's calls in it", "The hook's thread", "Share of a step"]
        print_table(heading, [probe(ctl, framework) for framework in FRAMEWORKS])
        rows = [compare(ctl, "With the hook", True), compare(ctl, "Another without it", False)]
        print_table(["", "A whole DDP step, to one with `hook: false`"], rows)
