"""What an agent and its keeper take from a host whose 8 ranks are quiet."""

import contextlib
import time

from measuring import IdleWorkers, cpu_seconds, print_table, pss_mib

from harness.cluster import Cluster

SECONDS = 60


def run(folder, _network):
    # With one agent, no other shares its pages.
    with contextlib.closing(Cluster(folder)) as cluster:
        workers = IdleWorkers(folder)
        cluster.add_hosts("a", gpus=8).ctl.submit(workers.command)
        workers.await_start(8)
        pids = [cluster.agents["a"].process.pid, *cluster.keepers("a")]
        time.sleep(2)
        before = cpu_seconds(*pids)
        time.sleep(SECONDS)
        share = (cpu_seconds(*pids) - before) / SECONDS
        row = [
            f"{pss_mib(*pids):.1f} MiB",
            f"{pss_mib(*pids, field='Pss_Anon'):.1f} MiB",
            f"{share:.3%} of a core",
        ]
    print_table(["Memory (PSS)", "Not the programs' files", f"CPU time, over {SECONDS} s"], [row])
