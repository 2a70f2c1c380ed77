"""Notes what a rank imports from installed packages, until it has begun to train.

A step is one such import that the job's own code makes, or that a library makes at its call, with
all that it imports in turn. The notes end at the first step that could come out otherwise if it
were made ahead of time.
"""

from __future__ import annotations

import _thread
import os
import sys
import time

import muster_hook
from muster_hook.standby import origin, probes, sources
from muster_hook.standby.patches import Patches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict

    from muster_hook.standby.staging import Stage

    # As it goes into the recipe:
    #   name     what was imported
    #   env      how the variables had changed since the step before
    #   path     sys.path
    #   touched  the probes that have changed outside any import so far
    #   failed   whether it raised, as an optional import may
    #   seconds, bytes   what it took
    Step = Dict[str, Any]

# Less than this is not worth a standby, nor a word on why there is none.
LEAST_SECONDS = 0.1


class Learner:
    """`stop` is the name of an import to stop at, a space, and why. `stage` is a warm rank's."""

    def __init__(
        self, own: origin.Origin, code: sources.Sources, stop: str, stage: Stage | None = None
    ) -> None:
        self.origin = own
        self.steps: list[Step] = []
        self.sources = code
        self.last_import = time.monotonic()
        # Why the notes have ended, at which import, and what the imports since have taken.
        self.stop_name, _, self.why_stopped = stop.partition(" ")
        self.is_stopped = False
        self.lost_seconds = 0.0
        self._stage = stage
        self._pid, self._thread = os.getpid(), _thread.get_ident()
        self._is_noting = True
        self._is_sending = False
        self._in_step = False
        self._runs_own_code = False
        self._own_modules = {"__main__"}
        self._touched: set[str] = set()
        # The first thing to have been patched or set that any later import may depend on.
        self._doubt = ""
        self._env, self._state = origin.variables(), probes.read()
        self._real: Any = sources.bootstrap._find_and_load

    def install(self) -> None:
        real = self._real

        def _find_and_load(name: str, import_: Any) -> object:
            parent = name.rpartition(".")[0]
            if parent and parent not in sys.modules and name not in sys.modules:
                # So that the parent is a step of its own, with its own state.
                import_(parent)
            begun = None if name in sys.modules else self._guarded(name, self._before, name)
            if begun is None:
                return real(name, import_)
            try:
                return real(name, import_)
            finally:
                self._guarded(name, self._after, *begun)

        # Python leaves the frames of that file out of tracebacks, and out of warnings' levels.
        code = _find_and_load.__code__
        _find_and_load.__code__ = code.replace(co_filename=real.__code__.co_filename)
        sources.bootstrap._find_and_load = _find_and_load
        self._patches = Patches(self.sources, is_warm=self._stage is not None)

    def finish(self) -> None:
        self._is_noting = False
        if self._stage is None or self._stage.is_empty():
            sources.bootstrap._find_and_load = self._real

    def _guarded(self, name: str, function: Callable[..., Any], *args: object) -> Any:
        """A fault of the hook's must not look like the import's own."""
        try:
            return function(*args)
        except Exception as error:
            why = f"the hook met {error!r} as {name} was imported"
            if self._stage and self._stage.hides(name):
                self._stage.abandon(name, why)
            self._in_step = False
            self._stop(name, why)
            return None

    def _before(self, name: str) -> tuple[Step, set[str]] | None:
        stage = self._stage
        is_rank = os.getpid() == self._pid
        if self._in_step or _thread.get_ident() != self._thread or not is_rank:
            if stage and stage.hides(name):
                if is_rank and self._doubt:
                    stage.abandon(
                        name, f"{self._doubt} had been changed before {name} was imported"
                    )
                self._reveal(stage, name, {}, verify=is_rank)
            elif self._in_step and _thread.get_ident() == self._thread:
                self._runs_own_code = self._runs_own_code or sources.is_own(name)
            return None
        is_hidden = stage is not None and stage.hides(name)
        if not is_hidden and (not self._is_noting or name.startswith("muster_hook")):
            return None
        if not is_hidden and sources.is_own(name):
            self._own_modules.add(name)
            return None
        step = self._begin_step(name, is_hidden)
        if stage and is_hidden:
            self._reveal(stage, name, step, verify=True)
            self._settle()
            return None
        self._in_step, self._runs_own_code = True, False
        step.update(seconds=-time.monotonic(), bytes=-probes.private_bytes())
        return step, set(sys.modules)

    def _begin_step(self, name: str, is_hidden: bool) -> Step:
        if self.is_stopped and (self._stage is None or self._stage.is_empty()):
            return {"name": name}
        state = probes.read()
        changed = probes.changes(self._state, state)
        self._state = state
        self._touched |= changed
        doubt = self._doubt or min(changed & probes.SETTINGS, default="") or self._find_patch()
        self._doubt = doubt
        why = f"{doubt} had been changed before {name} was imported"
        if doubt and self._stage and is_hidden:
            self._stage.abandon(name, why)
        if doubt:
            self._stop(name, why)
        elif name == self.stop_name:
            self._stop(name, self.why_stopped)
        return {
            "name": name,
            "env": origin.differences(self._env, origin.variables()),
            "path": probes.search_path(),
            "touched": set(self._touched),
        }

    def _find_patch(self) -> str:
        # Each must be added, so this does not stop at the first.
        if sum(map(self.sources.add_module, self._own_modules)):
            self._patches.on_new_words()
        return self._patches.find()

    def _after(self, step: Step, known: set[str]) -> None:
        self._in_step = False
        self.last_import = time.monotonic()
        step["seconds"] += self.last_import
        step["bytes"] += probes.private_bytes()
        name = step["name"]
        new = {key: module for key, module in list(sys.modules.items()) if key not in known}
        if not self.is_stopped:
            claim = min(probes.changes(self._state, probes.read()) & probes.CLAIMS, default="")
            if self._runs_own_code:
                self._stop(name, f"importing {name} runs the job's own code")
            elif claim:
                self._stop(name, f"importing {name} changes {claim}")
        if self.is_stopped:
            self.lost_seconds += step["seconds"]
        elif new:
            self.steps.append({**step, "failed": name not in new})
        else:
            # It found nothing. The variables' changes are left for the next step to note.
            return
        if not self.is_stopped or (self._stage and not self._stage.is_empty()):
            self._patches.forget_changes()
            self._patches.add(new)
            self._settle()
        self._start_sending()

    def _reveal(self, stage: Stage, name: str, first: Step, verify: bool) -> None:
        for step in stage.reveal(name, self._patches, self._touched, verify):
            if self._is_noting and not self.is_stopped:
                self.steps.append({**step, "env": first.get("env", step["env"])})
                first = {}
        self.last_import = time.monotonic()
        if verify:
            self._start_sending()

    def _settle(self) -> None:
        self._env, self._state = origin.variables(), probes.read()

    def _stop(self, name: str, why: str) -> None:
        if not self.is_stopped:
            self.is_stopped, self.stop_name, self.why_stopped = True, name, why

    def seconds(self) -> float:
        return float(sum(step["seconds"] for step in self.steps))

    def _start_sending(self) -> None:
        if not self._is_sending and self.seconds() + self.lost_seconds >= LEAST_SECONDS:
            self._is_sending = True
            from muster_hook.standby import recipe

            if self.origin.launcher:
                muster_hook.send_recipe = lambda: recipe.send(self)
            else:
                _thread.start_new_thread(recipe.send_when_training, (self,))

    def is_importing(self) -> bool:
        return self._in_step
