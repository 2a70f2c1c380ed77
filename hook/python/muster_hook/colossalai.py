"""Gets `colossalai run` to its hosts, where the torchrun that it starts is taken over.

By itself it reaches them with an ssh client written in Python, which would pass Muster by.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shlex
import subprocess
from types import ModuleType
from typing import Any

from muster_hook import takeover


class Runner:
    """Takes the place of the launcher's MultiNodeRunner, which is given one command a host."""

    def __init__(self) -> None:
        self._commands: list[tuple[str, str]] = []

    def connect(self, *_args: object, **_kwargs: object) -> None:
        """No connection is needed. The commands get this process's folder and variables."""

    def send(self, hostinfo: Any, cmd: str) -> None:
        self._commands.append((hostinfo.hostname, cmd))

    def recv_from_all(self) -> dict[str, str]:
        """Runs the commands that have been sent, and returns how each host fared."""
        commands, self._commands = self._commands, []
        if commands and takeover.runs_on_each_host():
            host, command = commands[min(takeover.job_number("MACHINE_RANK"), len(commands) - 1)]
            started = {host: subprocess.Popen(["bash", "-c", command])}
        else:
            started = {host: _start_on(host, command) for host, command in commands}
        return {host: "failure" if one.wait() else "success" for host, one in started.items()}

    def stop_all(self) -> None:
        """Nothing is left running once recv_from_all() has returned."""


def patch(module: ModuleType) -> None:
    handler = functools.partial(_launch, module)
    takeover.intercept(module, "launch_multi_processes", "colossalai", handler)


def _launch(module: ModuleType, stack: contextlib.ExitStack, _args: object) -> None:
    takeover.replace(stack, module, "MultiNodeRunner", Runner)
    # It would look up each name, and a script may list hosts that exist only where it was written.
    takeover.replace(stack, module.HostInfo, "is_host_localhost", lambda *_, **__: False)


def _start_on(host: str, command: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["ssh", "-n", host, f"cd {shlex.quote(os.getcwd())} && {command}"],
        env={**os.environ, "MUSTER_SSH_CARRIES_VARIABLES": "1"},
    )
