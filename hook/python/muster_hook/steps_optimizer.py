"""Counts the steps of a plain training loop, as under DDP or FSDP, by its optimizers' steps.

It offers no loss. What such a loop calls backward() on is often scaled, or only one of several.
"""

from __future__ import annotations

import weakref
from types import ModuleType
from typing import Any

from muster_hook import keeper, observers, progress, scalars

TASK = "count the optimizer's steps"


class _Seen:
    """What is known of one optimizer."""

    # The latest round in which it stepped.
    round = -1
    # A subclass's step() may call its parent's, and PyTorch then runs the hooks for both.
    is_stepping = False
    # Loading a checkpoint gives an optimizer a new `state`.
    state_id = 0


class _Rounds:
    """A loop may have an optimizer for each network or each parameter, or one inside another. So
    a step is a round in which each steps at most once, and the first to step again starts the next.
    """

    def __init__(self) -> None:
        self._seen: weakref.WeakKeyDictionary[object, _Seen] = weakref.WeakKeyDictionary()
        self._round = 0
        self._is_round_over = True
        self._reader = scalars.Reader()

    def on_new_optimizer(self, *_: object, **__: object) -> None:
        """It may replace the others, so its first step must not join their round."""
        self._is_round_over = True

    def before_step(self, optimizer: Any, *_: object) -> None:
        if not progress.claim(progress.OPTIMIZER):
            return
        seen = self._seen.get(optimizer) or self._seen.setdefault(optimizer, _Seen())
        seen.is_stepping = True
        self._reader.collect()
        state = getattr(optimizer, "state", None)
        if seen.state_id != id(state):
            seen.state_id = id(state)
            if isinstance(state, dict) and self._opens_round(seen):
                self._resume(state)

    def after_step(self, optimizer: object, *_: object) -> None:
        seen = self._seen.get(optimizer)
        if seen is None or not seen.is_stepping:
            return
        seen.is_stepping = False
        if seen.round < 0 and _counts_in(getattr(optimizer, "state", None)):
            progress.on_restorable_count()
        if self._opens_round(seen) and progress.claim(progress.OPTIMIZER):
            self._round += 1
            self._is_round_over = False
            if scalars.is_capturing():
                progress.withdraw()
                keeper.warn("Muster cannot count steps in a CUDA graph, so the step stays as it is")
            else:
                progress.advance_to(progress.current_step() + 1)
        seen.round = self._round

    def _opens_round(self, seen: _Seen) -> bool:
        return self._is_round_over or seen.round == self._round

    def _resume(self, state: dict[object, object]) -> None:
        """Goes on from the count that Adam and its kin keep for each parameter."""
        counts = _counts_in(state)
        if not counts:
            return
        progress.note_load()
        counted = progress.current_step()

        def add_earlier_steps(restored: float) -> None:
            if restored > counted:
                progress.resume_at(progress.current_step() + int(restored) - counted)

        # A parameter that had no gradient in some steps has a lower count. A fused optimizer keeps
        # its counts on the GPU, and there the first stands for all.
        at_hand = [count for count in map(scalars.on_cpu, counts) if count is not None]
        self._reader.read(max(at_hand, default=counts[0]), add_earlier_steps)


def _counts_in(state: object) -> list[object]:
    values = state.values() if isinstance(state, dict) else ()
    return [each["step"] for each in values if isinstance(each, dict) and "step" in each]


def patch_module(module: ModuleType) -> None:
    """With SGD, only this shows that a run whose count starts at 0 may have resumed."""
    on_load = observers.observer(TASK, progress.on_load)
    observers.watch_calls(module.Module, "load_state_dict", on_load)


def patch(module: ModuleType) -> None:
    rounds = _Rounds()
    # This wrapper calls the hooks and then step(), which is still compiled. If the wrapper were
    # compiled too, the hooks would be traced once and never run.
    observers.leave_uncompiled(module.Optimizer.profile_hook_step(patch).__code__)
    on_new_optimizer = observers.observer(TASK, rounds.on_new_optimizer)
    observers.watch_calls(module.Optimizer, "__init__", on_new_optimizer)
    module.register_optimizer_step_pre_hook(observers.observer(TASK, rounds.before_step))
    module.register_optimizer_step_post_hook(observers.observer(TASK, rounds.after_step))
