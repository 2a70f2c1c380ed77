"""Patches a module as soon as it has run, before any other module can copy a name from it."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

from muster_hook import guest

# `python -m` runs these, and each then only calls its own main().
PROGRAMS = ("accelerate.commands.launch", "deepspeed.launcher.launch", "deepspeed.launcher.runner")

_being_found: set[str] = set()


class PatchingLoader:
    """Stands in for a module's own loader."""

    def __init__(self, loader: object, patch: str) -> None:
        self._loader: Any = loader
        self._patch = patch

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        # Some tools choose what to do by a loader's type. A program may yet be run with -m.
        module.__loader__ = self._loader
        if module.__spec__ and name not in PROGRAMS:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        with guest.guard(f"watch {name}"):
            file, function = self._patch.split(".")
            getattr(importlib.import_module(f"muster_hook.{file}"), function)(module)

    def get_code(self, name: str) -> CodeType | None:
        """`python -m` would run an unpatched copy, so it gets code that imports the module."""
        if name in PROGRAMS:
            return compile(f"from {name} import main; main()", f"<{name}>", "exec")
        code: CodeType | None = self._loader.get_code(name)
        return code


def find_spec(name: str, patches: dict[str, str]) -> ModuleSpec | None:
    """Returns what the other finders find, with a loader that patches it."""
    # The search below comes back here, as may another tool's finder that works the same way.
    if name in _being_found:
        return None
    _being_found.add(name)
    try:
        path = getattr(sys.modules.get(name.rpartition(".")[0]), "__path__", None)
        for finder in list(sys.meta_path):
            spec = finder.find_spec(name, path) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = PatchingLoader(spec.loader, patches[name])  # type: ignore[assignment]
                return spec
        return None
    finally:
        _being_found.discard(name)
