"""Muster's hook: it takes over launchers, and reports the worlds that processes join.

Every interpreter of a job compiles this file, with no cache. So it only watches for the imports in
the tables below, and the rest of the package is loaded when one of them happens.
"""

import os
import sys

# It is read now, since a program may clear its environment.
FOLDER = os.environ.get("MUSTER_HOOK", "")

# For each module of a framework, the function of this package that patches it once it has loaded.
WORLDS = {
    "torch.autograd": "worlds.patch_autograd",
    "torch.distributed.distributed_c10d": "worlds.patch_torch",
    "paddle.distributed.parallel": "worlds.patch_paddle",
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


def install() -> None:
    in_script = os.environ.get("MUSTER_LAUNCHER") in ("script", "head")
    is_worker = any(one in os.environ and other in os.environ for one, other in WORKER_MARKS)
    if in_script and not is_worker and (not is_on() or "--standalone" in sys.argv):
        # A launcher that may come to run by itself must not wait for the job's other hosts.
        for name in PLACE:
            os.environ.pop(name, None)
    # A second copy of the hook may be on the path, as when one host passes its path to another.
    if patches or not is_on():
        return
    patches.update(WORLDS)
    sys.meta_path.insert(0, Finder())  # type: ignore[arg-type]
    if not in_script:
        return
    patches.update(LAUNCHERS)
    if is_worker and "MUSTER_RANK" not in os.environ and "--multiprocessing-fork" not in sys.argv:
        from muster_hook import keeper

        keeper.tell({"escaped": True})


def _say_broken(error: Exception) -> None:
    print(f"muster: the hook is broken, so Python goes on without it: {error!r}", file=sys.stderr)
