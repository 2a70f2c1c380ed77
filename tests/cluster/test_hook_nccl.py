"""The hook's reading of NCCL's flight recorder, which only a GPU can fill.

The entries here have the fields and the states that PyTorch's FlightRecorderDetail.hpp and
ProcessGroupNCCL.cpp give them. tests/frameworks runs the same code on gloo's real recorder.
"""

import pickle
import sys
import time
from types import SimpleNamespace

import pytest

from harness.ctl import ROOT


class Nccl:
    """One rank's recorder, with a group of all ranks and a group of two."""

    def __init__(self, hook):
        self.entries = []
        self.status = {}
        self.groups = hook.groups.Groups()
        for name, members in (("0", []), ("1", [2, 3])):
            self.groups.by_key[f"nccl:{name}"] = hook.groups.Group("nccl", name, members)
        self.recorder = hook.recorder.Recorder("nccl", self._dump)

    def add(self, group, name, number, state, timed=True, **more):
        retired = state == "completed"
        entry = {"process_group": (group, ""), "profiling_name": f"nccl:{name}", "state": state}
        entry |= {"collective_seq_id": number, "retired": retired, "is_p2p": False}
        self.entries.append(entry | {"input_dtypes": ["Half"], "input_sizes": [[8]], **more})
        status = self.status.setdefault(group, dict.fromkeys(["started", "completed"], -1))
        status["enqueued"] = self.groups.entered[f"nccl:{group}"] = number
        if timed and state != "scheduled":
            status["started"] = number
        if retired:
            status["completed"] = number

    def _dump(self, entries, stacks, only_active):
        groups = {
            group: {f"last_{stage}_collective": number for stage, number in status.items()}
            for group, status in self.status.items()
        }
        return pickle.dumps({"pg_status": groups, "entries": self.entries if entries else []})


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "hook/python")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    c10d = SimpleNamespace(_world=SimpleNamespace(group_count=2))
    monkeypatch.setitem(sys.modules, "torch.distributed.distributed_c10d", c10d)
    return __import__("muster_hook", fromlist=["groups", "pace", "recorder", "waits"])


def stall(hook, nccl, steps=lambda second: 0, frames=()):
    waits = hook.waits.Waits(nccl.groups)
    for second in range(100, 111):
        found = waits.sample(second, steps(second), [nccl.recorder], list(frames), (2, 1))
    named = [(w["group"], w["operation"], w["number"], w["waited"]) for w in found["waits"]]
    return named, found["entered"]


def test_a_rank_whose_gpu_has_not_reached_a_barrier_does_not_wait_in_it(hook):
    nccl = Nccl(hook)
    nccl.groups.of = lambda _: [nccl.groups.by_key["nccl:0"]]
    nccl.add("0", "all_reduce", 7, "completed")
    nccl.add("0", "all_reduce_barrier", 8, "scheduled")
    code = SimpleNamespace(co_name="barrier", co_filename="distributed_c10d.py")
    waits, entered = stall(
        hook, nccl, frames=[SimpleNamespace(f_code=code, f_lasti=0, f_locals={})]
    )
    assert (waits, entered["nccl:0"]) == ([], 7)


def test_a_rank_waits_only_where_its_gpu_has_got_to(hook):
    nccl = Nccl(hook)
    nccl.add("0", "all_reduce", 7, "completed")
    nccl.add("1", "_all_gather_base", 3, "started")
    nccl.add("0", "all_reduce", 8, "scheduled")
    nccl.add("0", "all_reduce_barrier", 9, "scheduled")
    waits, entered = stall(hook, nccl)
    assert waits == [("nccl:1", "all_gather", 3, "10.000s")]
    assert (entered["nccl:0"], entered["nccl:1"]) == (7, 3)


def test_without_timing_the_oldest_enqueued_collective_is_the_wait(hook):
    nccl = Nccl(hook)
    nccl.add("0", "all_reduce", 7, "completed", timed=False)
    nccl.add("0", "all_reduce_barrier", 8, "scheduled")
    nccl.add("0", "all_reduce", 9, "scheduled")
    assert stall(hook, nccl)[0] == [("nccl:0", "barrier", 8, "10.000s")]


def test_the_parts_of_a_finished_coalesced_operation_are_no_wait(hook):
    nccl = Nccl(hook)
    nccl.add("0", "all_reduce", 7, "scheduled")
    nccl.add("0", "coalesced", 7, "completed")
    nccl.add("0", "broadcast", 8, "scheduled")
    waits, entered = stall(hook, nccl)
    assert (waits, entered["nccl:0"]) == ([], 7)


def test_a_rank_that_takes_steps_does_not_wait(hook):
    nccl = Nccl(hook)
    nccl.add("1", "recv 0<-1", 1, "started", is_p2p=True)
    assert stall(hook, nccl)[0] == [("nccl:1", "recv", 0, "10.000s")]
    assert stall(hook, nccl, steps=lambda second: second)[0] == []


@pytest.mark.parametrize(("piped", "peers"), [(False, 0), (True, 3)])
def test_the_pace_comes_from_the_durations_and_leaves_a_save_out(hook, monkeypatch, piped, peers):
    nccl = Nccl(hook)
    pace = hook.pace.Pace(nccl.recorder, nccl.groups, 0)
    for step, second in enumerate([0, 1, 2, 3, 10, 11, 12], 1):
        monkeypatch.setattr(time, "time", lambda second=second: 5000 + second)
        for offset in (0.1, 0.6):
            timing = {"time_created_ns": (5000 + second + offset) * 1e9}
            timing["duration_ms"] = 3000 if second == 3 else 100
            if piped and offset == 0.1:
                nccl.add("0", "recv 0<-1", 0, "completed", is_p2p=True, **timing)
            else:
                nccl.add("1", "all_reduce", step, "completed", **timing)
        pace.look(second, step)
    assert pace.sample() == {"pace": {"window": 1, "own_share": pytest.approx(0.8), "peers": peers}}
