"""Keeps the hook's own failures away from the program that it is a guest in."""

from __future__ import annotations

import contextlib
import os
from typing import Iterator

from muster_hook import keeper


@contextlib.contextmanager
def guard(task: str) -> Iterator[None]:
    """Turns an exception into a warning that the hook could not `task`."""
    try:
        yield
    except keeper.UnreachableError as error:
        keeper.say_unreachable(error)
    except Exception as error:
        keeper.warn(
            f"Muster's hook could not {task}, and leaves it as it is. It may not know this version"
            f" ({type(error).__name__}: {error})"
        )


@contextlib.contextmanager
def environment(**changes: object) -> Iterator[None]:
    """Sets variables for a while. A value of None removes one."""
    before = {name: os.environ.get(name) for name in changes}

    def apply(values: dict[str, object]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = str(value)

    apply(changes)
    try:
        yield
    finally:
        apply({**before})
