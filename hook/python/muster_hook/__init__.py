"""Muster's hook: it takes over launchers, and reports what happens inside ranks.

Every interpreter of a job compiles this file, with no cache. So it only watches for the imports in
the tables below, and the rest of the package is loaded when one of them happens.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket
    from typing import Callable

# It is read now, since a program may clear its environment.
FOLDER = os.environ.get("MUSTER_HOOK", "")

# For each module of a framework, the function of this package that patches it once it has loaded.
WORLDS = {
    "torch.autograd": "worlds.patch_autograd",
    "torch.distributed.distributed_c10d": "worlds.patch_torch",
    "paddle.distributed.parallel": "worlds.patch_paddle",
    "jax._src.distributed": "jax_exit.patch",
    "torch._dynamo": "observers.patch_compiler",
    "torch.nn.modules.module": "steps_optimizer.patch_module",
    "torch.optim.optimizer": "steps_optimizer.patch",
    "transformers.trainer_callback": "steps_transformers.patch",
    "deepspeed.runtime.engine": "steps_deepspeed.patch",
    "lightning.pytorch.trainer.call": "steps_lightning.patch",
    "pytorch_lightning.trainer.call": "steps_lightning.patch",
}
LAUNCHERS = {
    "torch.distributed.argparse_util": "torchrun.patch_flags",
    "torch.distributed.launcher.api": "torchrun.patch",
    "accelerate.commands.launch": "accelerate.patch",
    "deepspeed.launcher.runner": "deepspeed.patch_runner",
    "deepspeed.launcher.launch": "deepspeed.patch_launch",
    "colossalai.cli.launcher.run": "colossalai.patch",
    "paddle.distributed.launch.controllers": "paddle.patch",
}
# The programs and modules that are such launchers, and worth a standby.
LAUNCHER_PROGRAMS = ("torchrun", "accelerate", "accelerate-launch", "deepspeed", "ds", "tune")
LAUNCHER_MODULES = (
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate.commands.launch",
    "deepspeed.launcher.launch",
)
# The second variable tells a launcher's worker from a script that merely exports the first.
WORKER_MARKS = (
    ("TORCHELASTIC_RUN_ID", "LOCAL_RANK"),
    ("CROSS_SIZE", "LOCAL_RANK"),
    ("PADDLE_TRAINER_ID", "PADDLE_RANK_IN_NODE"),
)
# Muster sets these for a script, and launchers take their place in the job from them.
PLACE = (
    "PET_NNODES",
    "PET_NODE_RANK",
    "PET_MASTER_ADDR",
    "PET_MASTER_PORT",
    "PADDLE_NNODES",
    "PADDLE_MASTER",
)

patches = {}  # type: dict[str, str]
# Those of PLACE that have been taken out of the environment.
withheld = {}  # type: dict[str, str]
# The process imports ahead of a restart, and has no keeper to talk to yet.
is_standby = False
# It was a standby, and is now the rank.
is_warm = False
# In a launcher that may have a standby, this sends the keeper what it has imported.
send_recipe: "Callable[[], None] | None" = None


class Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in patches:
            return None
        try:
            from muster_hook import loader

            return loader.find_spec(name, patches)
        except Exception as error:
            patches.clear()
            _say_broken(error)
            return None


def is_on() -> bool:
    return os.environ.get("MUSTER_TAKEOVER") != "0"


def may_be_rank() -> bool:
    return not is_standby and "RANK" in os.environ and "--multiprocessing-fork" not in sys.argv


def connect(connection: "socket", name: str) -> None:
    """A socket's address holds 107 bytes, and the folder's path may be longer."""
    folder = os.open(FOLDER, os.O_PATH | os.O_DIRECTORY)
    try:
        connection.connect(f"/proc/self/fd/{folder}/{name}")
    finally:
        os.close(folder)


def offer_stacks(thread: int = 0) -> None:
    """Lets the keeper ask for stacks with a signal. agent/keeper/insight/stack_dumps.h says how."""
    import _signal
    import _socket
    import faulthandler

    try:
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM | os.O_NONBLOCK)
        connect(connection, "stacks")
        if thread:
            connection.send(b"%d\n" % thread)
        else:
            # faulthandler restores this as Python ends, when the signal would otherwise kill.
            _signal.signal(61, _signal.SIG_IGN)
        faulthandler.register(61, connection.detach(), all_threads=thread != 0)
    except OSError:
        pass


def install(role: str) -> None:
    """`role` is the process's part in standbys, or ""."""
    global is_standby
    in_script = os.environ.get("MUSTER_LAUNCHER") in ("script", "head")
    is_worker = any(one in os.environ and other in os.environ for one, other in WORKER_MARKS)
    if in_script and not is_worker and (not is_on() or "--standalone" in sys.argv):
        # A launcher that may come to run by itself must not wait for the job's other hosts.
        withheld.update({name: os.environ.pop(name) for name in PLACE if name in os.environ})
    # A second copy of the hook may be on the path, as when one host passes its path to another.
    if patches or not is_on():
        return
    patches.update(WORLDS)
    sys.meta_path.insert(0, Finder())  # type: ignore[arg-type]
    if in_script:
        patches.update(LAUNCHERS)
    if "RANK" in os.environ:
        sys.breakpointhook = _breakpoint
    launcher = _launcher_name() if in_script else ""
    if role or launcher:
        from muster_hook import standby

        is_standby = role.startswith("warm")
        standby.begin(role, launcher)
        is_standby = False
    if may_be_rank():
        offer_stacks()
    if (
        in_script
        and is_worker
        and "MUSTER_RANK" not in os.environ
        and "--multiprocessing-fork" not in sys.argv
    ):
        from muster_hook import keeper

        keeper.tell({"escaped": True})


def _breakpoint(*arguments: object, **options: "str | None") -> object:
    if not os.environ.get("PYTHONBREAKPOINT"):
        from muster_hook import debugger

        if debugger.stop_at(sys._getframe(1), options.get("header")):
            return None
    return sys.__breakpointhook__(*arguments, **options)


def _launcher_name() -> str:
    """Returns "" unless this is a launcher in a job that may restart."""
    if os.environ.get("MUSTER_RESTARTS", "0") == "0" or "MUSTER_RANK" in os.environ:
        return ""
    if sys.argv[0] == "-m":
        with open("/proc/self/cmdline", "rb") as file:
            module = os.fsdecode(file.read().split(b"\0")[-len(sys.argv) - 1])
        return module if module in LAUNCHER_MODULES else ""
    program = os.path.basename(sys.argv[0])
    is_other_command = program in ("accelerate", "tune") and not {"launch", "run"} & {
        *sys.argv[1:2]
    }
    return program if program in LAUNCHER_PROGRAMS and not is_other_command else ""


def _say_broken(error: Exception) -> None:
    print(f"muster: the hook is broken, so Python goes on without it: {error!r}", file=sys.stderr)
