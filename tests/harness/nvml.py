"""Making the stand-in for NVIDIA's library act. The `nvml` fixture sets it up in `folder`."""

import os
from pathlib import Path


def report_xid(folder, bus, xid, kind=8):
    with open(folder / "gpus.events", "a") as events:
        events.write(f"{bus} {kind} {xid}\n")


def holds_gpus(daemon, folder):
    """Whether the agent has the library open, which would keep a GPU from being reset."""
    descriptors = Path(f"/proc/{daemon.process.pid}/fd").iterdir()
    return str(folder / "gpus.device") in map(os.path.realpath, descriptors)
