"""Programs that pass for another release's."""

import re
import shutil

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
