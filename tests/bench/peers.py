"""Muster beside srun, mpirun and torchrun, on 4 hosts of 8 ranks."""

import collections
import contextlib
import os
import re
import subprocess
import time

from launchers import Launchers
from measuring import WORKER, IdleWorkers, print_table, save, spread, within

from harness.cluster import Cluster
from harness.site import Site

HOSTS = ["a", "b", "c", "d"]
FLOOD_LINES = 50_000
# How many runs each gets. The slow ones are far enough behind that a few will do.
RUNS = {"bare": 15, "muster": 15, "srun": 15, "mpirun": 15, "torchrun": 3}
TEARDOWN_LIMIT = 5


class Race:
    def __init__(self, folder, launchers):
        self.results = collections.defaultdict(lambda: collections.defaultdict(list))
        self._folder = folder
        self._launchers = launchers
        self._workers = IdleWorkers(folder)

    def start_and_teardown(self, name, run):
        with self._launch(name, self._workers.command) as typed:
            self.results["start"][name].append(self._await_start() - typed)
            killed = self._workers.kill_one(7 * run)
            if name == "bare":
                self._workers.signal_all()
            if dead := self._workers.await_death(TEARDOWN_LIMIT):
                self.results["teardown"][name].append(dead - killed)

    def restart(self, name, run):
        with self._launch(name, self._workers.command, restarts=1):
            self._await_start()
            killed = self._workers.kill_one(7 * run)
            self.results["restart"][name].append(self._await_start() - killed)

    def flood(self, name):
        with self._launch(name, [str(WORKER), "flood", str(FLOOD_LINES)]) as typed:
            assert [process.wait() for process in self._processes] == [0] * len(self._processes)
            took = time.monotonic() - typed
        self.results["output"][name].append(self._launchers.ranks * FLOOD_LINES * 100 / took)
        following = collections.Counter()
        whole = 0
        output = (self._folder / "output").read_bytes()
        for pid, number in re.findall(rb"^(?:\[rank \d+\] )?(\d{8})x(\d{10})x{80}$", output, re.M):
            whole += int(number) >= following[pid]
            following[pid] = int(number) + 1
        self.results["broken"][name].append(self._launchers.ranks * FLOOD_LINES - whole)

    def _await_start(self):
        started = self._workers.await_start(self._launchers.ranks)
        time.sleep(0.3)
        return started

    @contextlib.contextmanager
    def _launch(self, name, command, **options):
        """Gives the time at which the command was typed."""
        commands = getattr(self._launchers, name)(command, **options)
        (self._folder / "output").unlink(missing_ok=True)
        with open(self._folder / "output", "ab") as out, open(self._folder / "errors", "wb") as err:
            # Nothing is left to write from the run before.
            os.sync()
            time.sleep(0.2)
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            typed = time.monotonic()
            self._processes = [
                subprocess.Popen(c, env=self._launchers.env, **streams) for c in commands
            ]
        try:
            yield typed
        except AssertionError as error:
            raise AssertionError((self._folder / "errors").read_text()[-3000:]) from error
        finally:
            self._workers.signal_all()
            for process in self._processes:
                if name == "torchrun":
                    process.kill()
                process.wait()


def show(results, names):
    measures = [
        ("start", "Command typed, to the last rank started", "ms", 1e3),
        ("teardown", "One rank killed, to the last dead", "ms", 1e3),
        ("restart", "One rank killed, to all running again", "ms", 1e3),
        ("output", "Output, to a file", "MB/s", 1e-6),
    ]
    rows = [
        [title, *(spread(results[key][n], unit, scale) if results[key][n] else "" for n in names)]
        for key, title, unit, scale in measures
    ]
    rows.append(
        [
            "Lines broken or lost, at most",
            *(f"{max(results['broken'][n], default=0):,}" for n in names),
        ]
    )
    print_table(["", *names], rows)


def run(folder, network, names=tuple(RUNS)):
    with contextlib.ExitStack() as stack:
        site = stack.enter_context(contextlib.closing(Site(folder, network, *HOSTS, user="root")))
        site.start_slurm()
        cluster = stack.enter_context(contextlib.closing(Cluster(folder, network)))
        cluster.add_hosts(*HOSTS)
        stack.enter_context(within(network.hub))
        race = Race(folder, Launchers(site, cluster))
        # In turns, so that a slow minute of the machine's is every launcher's.
        for run in range(max(RUNS.values())):
            for name in (name for name in names if run < RUNS[name]):
                race.start_and_teardown(name, run)
                if name in ("muster", "torchrun"):
                    race.restart(name, run)
                if name != "bare" and run < (1 if name == "torchrun" else 3):
                    race.flood(name)
    show(race.results, names)
    save("peers", race.results)
