"""The latest release's programs, and programs that pass for a later one's."""

import os
import re
import shutil
from pathlib import Path

from harness.ctl import ROOT

_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "muster"
RELEASED = _CACHE / "released" / (ROOT / "tests/released").read_text().strip() / "bin"

MARK = re.compile(rb"@\(#\)muster (\d+)\.(\d+)\.\d+")


def relabel(source, copy, releases_later):
    """Returns the version that the copy gives."""
    program = source.read_bytes()
    mark = MARK.search(program)
    version = f"{int(mark[1])}.{int(mark[2]) + releases_later}.0"
    copy.write_bytes(program.replace(mark[0], f"@(#)muster {version}".encode()))
    if copy != source:
        shutil.copymode(source, copy)
    return version
