"""What the hook adds to an interpreter's start, and its takeover to a launcher's.

Both are measured inside a `script` job, so that the hook is just as a user gets it. The two sides
of each comparison take turns.
"""

import contextlib
import json

from launchers import RANKS_PER_HOST
from measuring import IdleWorkers, print_table, spread

from harness.cluster import Cluster
from harness.frameworks import TORCH, activate
from harness.scripts import Scripts

INTERPRETERS = 301
LAUNCHES = 15
HOSTS = ["h1", "h2"]
# The hook is then compiled each time, as it is in a read-only folder.
NO_CACHE = {"PYTHONDONTWRITEBYTECODE": 1}

TIME_INTERPRETERS = f"""
import json, os, sys, time

bare = {{k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "LD_PRELOAD")}}
times = {{"bare": [], "hooked": []}}
for _ in range({INTERPRETERS}):
    for name, env in (("bare", bare), ("hooked", os.environ)):
        start = time.monotonic()
        os.waitpid(os.posix_spawn(sys.executable, [sys.executable, "-c", "pass"], env), 0)
        times[name].append(time.monotonic() - start)
print(json.dumps(times))
"""

# torchrun, noting when its imports are over.
TORCHRUN = """
import time

import torch.distributed.run

with open("imported", "a") as file:
    print(time.monotonic(), file=file)
torch.distributed.run.main()
"""

TIME_MODULES = """
import time

import torch.distributed.run

start = time.monotonic()
from muster_hook import loader, torchrun, worlds
print(time.monotonic() - start)
"""


def time_interpreters(ctl):
    ctl.write("time.py", TIME_INTERPRETERS)
    job = ctl.submit("python time.py >times.json", launcher="script", env=NO_CACHE)
    ctl("wait", job)
    return json.loads((ctl.work / "times.json").read_text())


def time_modules(ctl):
    """The takeover's modules load while torchrun imports PyTorch, whose time varies by more."""
    ctl.write("modules.py", TIME_MODULES)
    loop = f"for _ in $(seq {LAUNCHES}); do MUSTER_TAKEOVER=0 python modules.py; done >modules"
    ctl("wait", ctl.submit(loop, launcher="script", env=NO_CACHE))
    return [float(line) for line in (ctl.work / "modules").read_text().split()]


def time_launch(ctl, workers, taken_over):
    """Returns the time from the end of the last launcher's imports to the last worker's start."""
    imported = ctl.write("imported", "")
    line = f"MUSTER_TAKEOVER={int(taken_over)} python launch.py --nnodes {len(HOSTS)}"
    line += " --node-rank $NODE_RANK --master-addr $MASTER_ADDR --master-port $MASTER_PORT"
    line += f" --nproc-per-node {RANKS_PER_HOST} --no-python {' '.join(workers.command)}"
    keys = {"hosts": HOSTS, "ranks_per_host": RANKS_PER_HOST, "env": NO_CACHE}
    job = ctl.submit(line, launcher="script", **keys)
    started = workers.await_start(RANKS_PER_HOST * len(HOSTS))
    ctl("cancel", job)
    ctl("wait", job, status=None)
    return started - max(map(float, imported.read_text().split()))


def run(folder, network):
    with contextlib.closing(Cluster(folder, network=network)) as cluster:
        ctl = cluster.add_hosts(*HOSTS).ctl
        ctl.limit = 600
        activate(ctl, TORCH)
        Scripts(ctl, network).write("launch.py", TORCHRUN)
        times = time_interpreters(ctl)
        modules = time_modules(ctl)
        workers = IdleWorkers(folder)
        launches = {False: [], True: []}
        for _ in range(LAUNCHES):
            for taken_over, results in launches.items():
                results.append(time_launch(ctl, workers, taken_over))
    rows = {
        "`python -c pass`": (times["bare"], times["hooked"]),
        "Loading the takeover's modules": (None, modules),
        "From torchrun's imports to its last worker": (launches[False], launches[True]),
    }
    print_table(
        ["", "Without the hook", "With it"],
        [
            [name, *(spread(side, "ms", 1000) if side else "" for side in sides)]
            for name, sides in rows.items()
        ],
    )
