"""Finds the calls in which a rank waits for its peers."""

from __future__ import annotations

from types import FrameType

from muster_hook import groups, keeper
from muster_hook.groups import Group, Groups
from muster_hook.recorder import Entry, Recorder, Status

# A rank waits once neither its steps nor a group's counters have moved for this long.
LEAST_SECONDS = 2
# These two stand for groups in the calls that make one.
JOINING = "init_process_group"
MAKING_GROUP = "new_group"
# The recorders and the Python functions have several names for each of these.
COLLECTIVES = (
    "barrier",
    "all_reduce",
    "all_gather",
    "all_to_all",
    "reduce_scatter",
    "broadcast",
    "reduce",
    "gather",
    "scatter",
)
# Every member must pass these the same sizes and types.
SYMMETRIC = ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce")
# Each of these takes its peer in the named argument.
POINT_TO_POINT = {"recv": "src", "send": "dst"}
# DistributedDataParallel's first collective, in which NCCL often has yet to connect.
DDP_CHECK = "_verify_param_shape_across_processes"
# A collective of objects runs these before and after it meets its peers.
PICKLING = ("_object_to_tensor", "_tensor_to_object")
UNCOUNTED = ("monitored_barrier", "destroy_process_group")


class Waits:
    def __init__(self, known: Groups) -> None:
        self._groups = known
        self._work: tuple[int, object, object] = (0, None, None)
        self._worked_at = 0.0
        # For each thing that can move: how it last was, and since when.
        self._still: dict[object, tuple[object, float]] = {}
        # What the recorders' entries showed, and the statuses at that time.
        self._recorded: tuple[object, list[keeper.Message], dict[str, int]] = (None, [], {})

    def sample(
        self,
        now: float,
        steps: int,
        recorders: list[Recorder],
        frames: list[FrameType],
        place: tuple[int, int],
    ) -> keeper.Message:
        """Returns `waits` and `entered`. `place` is the rank's number, and how often it joined."""
        rank, joins = place
        entered = {**self._groups.entered, JOINING: joins, MAKING_GROUP: groups.world().group_count}
        statuses = {
            (recorder, index): status
            for recorder in recorders
            for index, status in enumerate(recorder.statuses())
        }
        self._note_work(now, steps, [status.completed for status in statuses.values()], frames)
        # Under NCCL the CPU goes on enqueuing, so only a completion shows that a group moves.
        times = {
            key: self._since(key, (status.completed, _is_busy(status)), now)
            for key, status in statuses.items()
        }
        stuck = {
            key: status
            for key, status in statuses.items()
            if _is_busy(status) and now - times[key] >= LEAST_SECONDS
        }
        waits: list[keeper.Message] = []
        reached: dict[str, int] = {}
        if stuck:
            if self._recorded[0] != stuck:
                self._recorded = (stuck, *self._read_entries(stuck))
            _, waits, reached = self._recorded
            entered.update(reached)
        since = max((times[key] for key in stuck), default=now)

        call = _blocking_call(frames)
        in_call_since = self._since("call", (call and call.f_code, entered), now)
        # A CPU that has run ahead into a barrier waits for its own GPU, and not for its peers.
        if not waits and not reached and call and now - in_call_since >= LEAST_SECONDS:
            waits, since = self._wait_in(call, rank, entered), in_call_since
        return {
            "entered": entered,
            "waits": [{**wait, "waited": f"{now - since:.3f}s"} for wait in waits],
        }

    def _note_work(
        self, now: float, steps: int, completed: list[int], frames: list[FrameType]
    ) -> None:
        """A rank that works does not wait, though a collective be pending in the background.

        Collectives alone do not show work, since they too may be the background's.
        """
        place = [(frame.f_code, frame.f_lasti) for frame in frames[:1]]
        old_steps, old_completed, old_place = self._work
        if steps != old_steps or (completed != old_completed and place != old_place):
            self._worked_at = now
        self._work = (steps, completed, place)

    def _since(self, thing: object, state: object, now: float) -> float:
        if thing not in self._still or self._still[thing][0] != state:
            self._still[thing] = (state, now)
        return max(self._still[thing][1], self._worked_at)

    def _read_entries(
        self, stuck: dict[tuple[Recorder, int], Status]
    ) -> tuple[list[keeper.Message], dict[str, int]]:
        """Returns the waits, and the counts of the groups in which the GPU is behind the CPU."""
        waits, reached = [], {}
        for recorder in {recorder for recorder, _ in stuck}:
            timed = any(status.started >= 0 for status in recorder.statuses())
            for key, entry in _oldest_unfinished(recorder).items():
                if key not in self._groups.by_key:
                    continue
                number = 0 if entry.get("is_p2p") else entry["collective_seq_id"]
                if not timed or entry["state"] != "scheduled":
                    operation = _operation(entry["profiling_name"].partition(":")[2])
                    wait = _wait(self._groups.by_key[key], operation, number)
                    if operation in SYMMETRIC:
                        inputs = zip(entry["input_dtypes"], entry["input_sizes"])
                        wait["inputs"] = " ".join(f"{kind}{sizes}" for kind, sizes in inputs)
                    waits.append(wait)
                elif number:
                    reached[key] = number - 1
        return waits, reached

    def _wait_in(self, call: FrameType, rank: int, entered: dict[str, int]) -> list[keeper.Message]:
        """For a call that no recorder shows, such as one that waits for NCCL to connect."""
        operation, arguments = call.f_code.co_name, call.f_locals
        if operation in (JOINING, MAKING_GROUP):
            members = sorted(arguments.get("ranks") or [])
            number = entered[operation]
            return [
                {"group": operation, "members": members, "operation": operation, "number": number}
            ]
        backends = self._groups.of(arguments.get("group", arguments.get("process_group")))
        if not backends:
            return []
        # With several backends, the stack does not tell whose count this call has raised.
        if operation == DDP_CHECK:
            operation = "all_gather"
        elif operation not in UNCOUNTED:
            operation = _operation(operation)
        counted = operation in COLLECTIVES and len(backends) == 1
        wait = _wait(backends[0], operation, entered[backends[0].key] if counted else 0)
        peer = arguments.get(POINT_TO_POINT.get(operation, ""))
        if isinstance(peer, int):
            wait["members"] = sorted({rank, peer})
        return [wait]


def _is_busy(status: Status) -> bool:
    # NCCL numbers sends and receives apart from collectives, so the last may be the lower.
    return status.enqueued != status.completed


def _oldest_unfinished(recorder: Recorder) -> dict[str, Entry]:
    """Returns, for each group, the operation that holds it up."""
    unfinished: dict[str, list[Entry]] = {}
    for entry in recorder.entries():
        key = f"{recorder.backend}:{entry['process_group'][0]}"
        earlier = unfinished.setdefault(key, [])
        if not entry["retired"] and entry["state"] != "completed":
            earlier.append(entry)
        elif recorder.backend == "nccl":
            # The parts of a coalesced operation stay "scheduled" for good. Only the whole ends.
            earlier[:] = [other for other in earlier if other["state"] == "started"]
    return {
        key: min(entries, key=lambda entry: entry["state"] != "started")
        for key, entries in unfinished.items()
        if entries
    }


def _operation(name: str) -> str:
    """Turns "recv 0<-1" into "recv", and "all_reduce_barrier" into "barrier"."""
    squeezed = name.lower().replace("_", "")
    known = (known for known in COLLECTIVES if known.replace("_", "") in squeezed)
    return next(known, name.partition(" ")[0])


def _wait(group: Group, operation: str, number: int) -> keeper.Message:
    return {"group": group.key, "members": group.members, "operation": operation, "number": number}


def _blocking_call(frames: list[FrameType]) -> FrameType | None:
    """Returns the innermost call of torch.distributed that needs the rank's peers."""
    for frame in frames:
        name = frame.f_code.co_name
        if name in PICKLING:
            return None
        if name == DDP_CHECK:
            return frame
        if frame.f_code.co_filename.endswith("distributed_c10d.py") and (
            name in (JOINING, MAKING_GROUP, *POINT_TO_POINT, *UNCOUNTED)
            or name.startswith(COLLECTIVES)
        ):
            return frame
    return None
