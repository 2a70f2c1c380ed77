"""One controller with 200 and 2,000 simulated hosts of 8 ranks, and then with 100 real ones."""

import collections
import contextlib
import re
import signal
import statistics
import subprocess
import time

from measuring import PROGRAMS, IdleWorkers, cpu_seconds, print_table, save, spread

from harness import processes
from harness.cluster import Cluster
from harness.waiting import wait_for

RUNS = 5


class Load:
    def __init__(self, cluster, hosts):
        command = [PROGRAMS / "bench_load", cluster.address, cluster.join_token, str(hosts)]
        with open(cluster.folder / "load.log", "wb") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)

    def hear(self, event):
        """Returns when it happened."""
        while (words := self.process.stdout.readline().split())[0] != event:
            pass
        return int(words[1]) / 1e9

    def close(self):
        self.process.kill()
        self.process.communicate()


def bytes_sent(cluster):
    """By the controller, on the connections that are open."""
    port = cluster.address.split(":")[1]
    sockets = subprocess.check_output(["ss", "-Htin", f"sport = :{port}"], text=True)
    return sum(map(int, re.findall(r"bytes_sent:(\d+)", sockets)))


def wait_until_calm(pid):
    """The logs of a job are synced after its end."""

    def calm():
        before = cpu_seconds(pid)
        time.sleep(0.5)
        return cpu_seconds(pid) - before < 0.2

    wait_for(calm)


def run_job(cluster, load, hosts, results, chatter):
    ctl, pid = cluster.ctl, cluster.controller.process.pid
    wait_until_calm(pid)
    cpu, sent, typed = cpu_seconds(pid), bytes_sent(cluster), time.monotonic()
    job = ctl.submit("true", hosts=hosts)
    started = load.hear("started")
    if chatter:
        load.process.send_signal(signal.SIGUSR2)
    time.sleep(3 if chatter else 1)
    load.process.send_signal(signal.SIGUSR1)
    failed = load.hear("failed")
    stopped = load.hear("stopped")
    ctl("wait", job, status=137)
    over = time.monotonic()
    if chatter:
        load.process.send_signal(signal.SIGUSR2)
        results["noisy teardown"].append(stopped - failed)
        return
    wait_until_calm(pid)
    results["start"].append(started - typed)
    results["teardown"].append(stopped - failed)
    results["verdict"].append(over - failed)
    took = time.monotonic() - typed
    results["cpu"].append(cpu_seconds(pid) - cpu - took * results["idle cpu"][0])
    results["bytes"].append(bytes_sent(cluster) - sent - took * results["idle bytes"][0])


def measure_heartbeats(cluster, results, seconds=6):
    """They go on during a job, and are no part of its cost."""
    pid = cluster.controller.process.pid
    wait_until_calm(pid)
    cpu, sent = cpu_seconds(pid), bytes_sent(cluster)
    time.sleep(seconds)
    results["idle cpu"].append((cpu_seconds(pid) - cpu) / seconds)
    results["idle bytes"].append((bytes_sent(cluster) - sent) / seconds)


def restart_controller(cluster, load, hosts, results):
    job = cluster.ctl.submit("true", hosts=hosts)
    load.hear("started")
    cluster.ctl.wait_for_state(job, "RUNNING")
    results["memory"].append(processes.memory_mib(cluster.controller.process.pid))
    killed = time.monotonic()
    cluster.controller.restart()
    results["reconnect"].append(load.hear("connected") - killed)
    time.sleep(15)
    assert all(host["connected"] for host in cluster.ctl.hosts().values())
    assert (status := cluster.ctl.status(job))["state"] == "RUNNING", status["cause"]
    assert "is lost" not in cluster.controller.log


def simulate(folder, hosts):
    results = collections.defaultdict(list)
    (folder / str(hosts)).mkdir()
    with (
        contextlib.closing(Cluster(folder / str(hosts))) as cluster,
        contextlib.closing(Load(cluster, hosts)) as load,
    ):
        load.hear("connected")
        measure_heartbeats(cluster, results)
        for chatter in [False, True] * RUNS:
            run_job(cluster, load, hosts, results, chatter)
        restart_controller(cluster, load, hosts, results)
    return results


MEASURES = [
    ("start", "Command typed, to the last rank started", "ms", 1e3),
    ("teardown", "One rank failed, to the last stopped", "ms", 1e3),
    ("noisy teardown", "The same, with a line a second from every rank", "ms", 1e3),
    ("verdict", "One rank failed, to `ctl wait` returning", "ms", 1e3),
    ("cpu", "The controller's CPU time for a job", "ms", 1e3),
    ("bytes", "Bytes that it sent for a job", "kB", 1e-3),
    ("idle cpu", "Its CPU time with no job", "% of a core", 100),
    ("memory", "The most memory that it held", "MiB", 1),
    ("reconnect", "Killed, to all hosts connected again", "s", 1),
]


def run_simulated(folder, _network, sizes=(200, 2000)):
    results = {hosts: simulate(folder, int(hosts)) for hosts in sizes}
    rows = []
    for key, title, unit, scale in MEASURES:
        medians = [statistics.median(result[key]) for result in results.values()]
        shown = [spread(result[key], unit, scale) for result in results.values()]
        rows.append([title, *shown, f"{medians[-1] / medians[0]:.1f}"])
    print_table(["", *(f"{int(hosts):,} hosts" for hosts in sizes), "Ratio"], rows)
    save("scale", results)


def run_real(folder, network, hosts=100):
    starts, teardowns, cpus = [], [], []
    with contextlib.closing(Cluster(folder, network)) as cluster:
        cluster.add_hosts(*(f"h{i}" for i in range(hosts)), gpus=8)
        workers = IdleWorkers(folder)
        pid = cluster.controller.process.pid
        for run in range(RUNS):
            wait_until_calm(pid)
            cpu, typed = cpu_seconds(pid), time.monotonic()
            job = cluster.ctl.submit(workers.command, hosts=hosts)
            starts.append(workers.await_start(8 * hosts) - typed)
            time.sleep(1)
            killed = workers.kill_one(97 * run)
            teardowns.append(workers.await_death(60) - killed)
            cluster.ctl("wait", job, status=137)
            wait_until_calm(pid)
            cpus.append(cpu_seconds(pid) - cpu)
    simulated = simulate(folder, hosts)
    measured = {"start": starts, "teardown": teardowns, "cpu": cpus}
    rows = [
        [title, spread(measured[key], unit, scale), spread(simulated[key], unit, scale)]
        for key, title, unit, scale in MEASURES
        if key in measured
    ]
    print_table(["", f"{hosts} real agents", f"{hosts} simulated"], rows)
