"""Keeps a rank's step, its rate and its loss.

The modules named steps_* report them from the training thread, and the rank's watcher reads them.
The two share no lock, so each value is replaced whole.
"""

from __future__ import annotations

import collections
import math
import os
import time

from muster_hook import exceptions, keeper

# Who counts the steps. A trainer may drive an engine, which drives optimizers, and the outermost
# one has the count that the user knows.
OPTIMIZER, ENGINE, TRAINER = range(3)

# The rate is the mean over about this long, or over one step if that takes longer.
RATE_SECONDS = 10
# The rate is 0 once no step has ended for RATE_SECONDS, and for this many steps' time.
MISSED_STEPS = 3
# A step that takes this many times as long as most, and longer than this, holds a stall or a save.
OUTLIER_RATIO = 3
OUTLIER_SECONDS = 1
RECENT_STEPS = 9


class Timing:
    """Adds up the time that steps take, without what an outlier takes beyond the usual."""

    def __init__(self) -> None:
        # Their number and their seconds.
        self.total = (0, 0.0)
        self._recent: collections.deque[float] = collections.deque(maxlen=RECENT_STEPS)

    def add(self, steps: int, seconds: float) -> None:
        each = counted = seconds / steps
        if seconds > OUTLIER_SECONDS and self._recent:
            usual = sorted(self._recent)[len(self._recent) // 2]
            counted = usual if each > OUTLIER_RATIO * usual else each
        self._recent.append(each)
        self.total = (self.total[0] + steps, self.total[1] + steps * counted)


class Rate:
    """Works out steps a second from marks, each a step's end and how many were taken by then."""

    def __init__(self) -> None:
        self._marks: list[tuple[float, int]] = []

    def add(self, mark: tuple[float, int]) -> None:
        if not self._marks or mark[0] > self._marks[-1][0]:
            self._marks = [*self._marks, mark]

    def at(self, now: float) -> float | None:
        marks = self._marks
        if len(marks) < 2:
            return None
        while len(marks) > 2 and marks[1][0] <= now - RATE_SECONDS:
            self._marks = marks = marks[1:]
        (start, before), (end, after) = marks[0], marks[-1]
        each = (end - start) / (after - before)
        idle = now - end
        if idle > max(RATE_SECONDS, MISSED_STEPS * each):
            return 0.0
        # The step under way lowers the rate only once it is overdue.
        return (after - before) / (end - start + max(idle - each, 0))


class _Progress:
    def __init__(self) -> None:
        self.counter = OPTIMIZER
        self.step = 0
        self.loss: float | None = None
        # The steps of this process alone. Unlike `step`, it does not jump at a checkpoint.
        self.taken = 0
        self.first_step = 0
        self.last_mark: tuple[float, int] | None = None
        self.rate = Rate()
        self.timing = Timing()
        # Weights or an optimizer were loaded, and whether the count would have been restored too.
        self.has_loaded = False
        self.is_restorable = False


_progress = _Progress()


def claim(counter: int) -> bool:
    """Makes `counter` the one that counts, unless one further out does. Returns whether it is."""
    if counter < _progress.counter:
        return False
    _progress.counter = counter
    if counter > OPTIMIZER:
        _progress.is_restorable = True
    return True


def release() -> None:
    """Lets whatever trains next do the counting."""
    _progress.counter = OPTIMIZER


def withdraw() -> None:
    """Ends the optimizers' count where it is. It then has no rate, which would fall to 0."""
    _progress.counter = ENGINE
    _progress.last_mark = None
    _progress.rate = Rate()


def on_load(*_: object, **__: object) -> None:
    _progress.has_loaded = True


def on_restorable_count() -> None:
    _progress.is_restorable = True


def current_step() -> int:
    return _progress.step


def resume_at(step: int) -> None:
    """Sets the step to one that was not taken just now, as a checkpoint's."""
    _progress.step = max(int(step), 0)
    _progress.first_step = _progress.step - _progress.taken


def note_load() -> None:
    """torch.distributed.checkpoint takes a step before it loads, which starts no step's time."""
    if _progress.taken == 1:
        _progress.last_mark = None


def advance_to(step: int) -> None:
    """Notes that a step has just ended, unless the count is as it was."""
    progress = _progress
    taken = int(step) - progress.step
    if taken <= 0:
        resume_at(step)
        return
    progress.step += taken
    progress.taken += taken
    exceptions.on_step()
    before, progress.last_mark = progress.last_mark, (time.monotonic(), progress.taken)
    if before:
        progress.timing.add(taken, progress.last_mark[0] - before[0])
    else:
        progress.rate.add(progress.last_mark)
        # It imports this module.
        from muster_hook import rank

        rank.watch(trains=True)


def set_loss(loss: float | None) -> None:
    _progress.loss = None if loss is None else float(loss)


def steps_taken() -> int:
    """Returns a number that rises with each step, and is 0 before the first. It must be cheap."""
    return _progress.taken


def sample() -> keeper.Message:
    """Returns the fields of an Insight that this module knows. The rank's watcher calls it."""
    progress = _progress
    step, loss, mark = progress.step, progress.loss, progress.last_mark
    if step == 0:
        return {}
    fields: keeper.Message = {"step": step}
    fields["timed_steps"], fields["timed_seconds"] = progress.timing.total
    # A count that is on a GPU arrives a step late.
    if progress.timing.total[0] > 1 and (progress.is_restorable or not progress.has_loaded):
        fields["first_step"] = max(progress.first_step, 0)
    if mark is not None:
        progress.rate.add(mark)
    rate = progress.rate.at(time.monotonic())
    if rate is not None:
        fields["steps_per_second"] = rate
    if loss is not None:
        fields["loss"] = _as_json(loss)
    return {"progress": fields}


def _as_json(number: float) -> float | str:
    """JSON has no such numbers as NaN, so protobuf reads them from strings."""
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _start_afresh() -> None:
    global _progress
    _progress = _Progress()


# A forked child has taken none of its parent's steps.
os.register_at_fork(after_in_child=_start_afresh)
