"""Tells the job's own code from installed packages, and knows what that code mentions."""

from __future__ import annotations

import _imp
import os
import sys

import muster_hook
from muster_hook.standby import namespaces, origin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

bootstrap: Any = sys.modules["_frozen_importlib"]
_STANDARD = os.path.dirname(os.__file__) + "/"
_HOOK = os.path.dirname(os.path.dirname(muster_hook.__file__)) + "/"
_WORDS = bytes(byte if chr(byte).isalnum() or byte == 95 else 32 for byte in range(256))


def is_among_packages(path: str) -> bool:
    return "/site-packages/" in f"{path}/" or "/dist-packages/" in f"{path}/"


def is_installed_file(path: str) -> bool:
    return is_among_packages(path) or path.startswith((_STANDARD, "<frozen ", _HOOK))


def is_own(name: str) -> bool:
    """Whether importing that would run the job's own code. An editable install counts as such."""
    top = name.partition(".")[0]
    if top == "sitecustomize":
        return True
    module = sys.modules.get(top)
    if namespaces.is_module(module):
        spec = namespaces.attributes_of(module).get("__spec__")
    else:
        spec = bootstrap._find_spec(top, None)
    if spec is None:
        return False
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or ()
    return not all(is_installed_file(f"{place}/") for place in places)


def fingerprint(text: bytes) -> bytes:
    return _imp.source_hash(0, text)


class Sources:
    def __init__(self, command: list[bytes]) -> None:
        # By path.
        self.fingerprints: dict[str, bytes] = {}
        # The code of `python -c` is in the command.
        self.words = {"builtins", *self._split(b" ".join(command))}

    def add_module(self, name: str) -> bool:
        """Returns whether that has brought new words."""
        path = getattr(sys.modules.get(name), "__file__", None)
        # Where there is no other sitecustomize, the hook's stays.
        return type(path) is str and not path.startswith(_HOOK) and self.add(os.path.abspath(path))

    def add(self, path: str) -> bool:
        if path in self.fingerprints:
            return False
        text, known = origin.read(path), len(self.words)
        self.fingerprints[path] = fingerprint(text)
        self.words.update(self._split(text))
        return len(self.words) > known

    @staticmethod
    def _split(text: bytes) -> list[str]:
        return text.translate(_WORDS).decode("latin-1").split()
