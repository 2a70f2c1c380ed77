"""What the benchmarks share."""

import contextlib
import ctypes
import json
import os
import re
import select
import signal
import statistics
import sys
import time
from pathlib import Path

from harness.ctl import PROGRAMS

WORKER = PROGRAMS / "bench_worker"
CLONE_FS = 0x200


@contextlib.contextmanager
def within(machine):
    """So that no command pays for nsenter."""
    libc = ctypes.CDLL(None)
    own, other = (
        [os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("net", "mnt")]
        for pid in ("self", machine.pid)
    )
    assert libc.unshare(CLONE_FS) == 0
    assert [libc.setns(namespace, 0) for namespace in other] == [0, 0]
    try:
        yield
    finally:
        for namespace in own:
            libc.setns(namespace, 0)


def save(name, results):
    (PROGRAMS.parent / f"{name}.json").write_text(json.dumps(results))


def load(name):
    return json.loads((PROGRAMS.parent / f"{name}.json").read_text())


def cpu_seconds(*pids):
    files = [file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def pss_mib(*pids, field="Pss"):
    rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids]
    return sum(int(re.search(rf"^{field}:\s+(\d+)", text, re.M)[1]) for text in rollups) / 1024


def timed(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def spread(values, unit, scale=1):
    """The median, and the quartiles."""
    values = sorted(value * scale for value in values)
    middle = statistics.median(values)
    digits = 0 if middle >= 20 else 1 if middle >= 2 else 2
    if len(values) == 1:
        return f"{middle:,.{digits}f} {unit}"
    low, _, high = statistics.quantiles(values, method="inclusive")
    return f"{middle:,.{digits}f} {unit} ({low:,.{digits}f}-{high:,.{digits}f})"


def print_table(heading, rows):
    print(file=sys.__stdout__)
    for row in [heading, ["---"] * len(heading), *rows]:
        print("|", " | ".join(row), "|", file=sys.__stdout__, flush=True)


class IdleWorkers:
    """Hears from workers as they start, and sees them die."""

    def __init__(self, folder):
        path = folder / "started"
        os.mkfifo(path)
        self._fifo = open(os.open(path, os.O_RDWR), "rb", buffering=0)  # noqa: SIM115
        self.command = [str(WORKER), "idle", str(path)]
        self._handles = []

    def await_start(self, count, limit=60):
        """Returns when the last of them started."""
        self.forget()
        text = b""
        while text.count(b"\n") < count:
            assert select.select([self._fifo], [], [], limit)[0], "the workers did not all start"
            # They note the time themselves, so there is no need to take a core from them.
            time.sleep(0.02)
            text += self._fifo.read(1 << 16)
        lines = [[int(word) for word in line.split()] for line in text.splitlines()]
        assert len(lines) == count
        self._handles = [os.pidfd_open(pid) for pid, _ in lines]
        return max(nanoseconds for _, nanoseconds in lines) / 1e9

    def kill_one(self, index):
        """Returns when it did."""
        now = time.monotonic()
        signal.pidfd_send_signal(self._handles[index % len(self._handles)], signal.SIGKILL)
        return now

    def await_death(self, limit):
        """Returns when the last had died, or None."""
        deadline = time.monotonic() + limit
        for handle in reversed(self._handles):
            watch = select.poll()
            watch.register(handle)
            if not watch.poll(max(deadline - time.monotonic(), 0) * 1000):
                return None
        return time.monotonic()

    def forget(self):
        while self._handles:
            os.close(self._handles.pop())

    def signal_all(self):
        for handle in self._handles:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
