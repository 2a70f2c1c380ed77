"""Takes over `accelerate launch`, and what calls its launch_command(), such as trl.

accelerate first settles its flags and config file, and then picks one of three functions. Two of
them end in torchrun's launch_agent(), with accelerate's settings in the environment.
"""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
import sys
from argparse import Namespace
from types import ModuleType

from muster_hook import deepspeed, guest, takeover, torchrun
from muster_hook.takeover import Finish, Launch, Rank, Wish


def patch(module: ModuleType) -> None:
    intercept = functools.partial(takeover.intercept, module, launcher="accelerate")
    intercept("simple_launcher", handler=functools.partial(_simple_launcher, module))
    intercept("multi_gpu_launcher", handler=_multi_gpu_launcher)
    intercept("deepspeed_launcher", handler=_deepspeed_launcher)

    # For pdsh, accelerate adds its whole environment to .deepspeed_env, which outlasts the job.
    real = getattr(module, "convert_dict_to_env_variables", None)
    if real:
        vars(module)["convert_dict_to_env_variables"] = lambda env: real(
            {name: value for name, value in env.items() if deepspeed.may_travel(name, value)}
        )


def _simple_launcher(
    module: ModuleType, stack: contextlib.ExitStack, args: Namespace
) -> Finish | None:
    """By itself this starts one process, or mpirun. In a larger job, each rank runs that."""
    if getattr(args, "mpirun_hostfile", None) and not takeover.runs_on_each_host():
        return None
    prepare = module.prepare_simple_launcher_cmd_env
    launch = _ask(stack, args)
    if not launch:
        return None
    args.mpirun_hostfile = None
    argv, env = prepare(args)
    if launch.world_size == 1:
        # As under accelerate itself, a single process sees no sign of a group and so makes none.
        for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"):
            env.pop(name, None)
        ranks = [Rank(argv, {})]
    else:
        if _lacks_devices(launch) or os.environ.get("ACCELERATE_USE_CPU", "").lower() == "true":
            env["ACCELERATE_USE_CPU"] = "true"
        locals_ = range(launch.rank_count)
        # Without the flag, accelerate has shared the cores among its own count of processes.
        is_given = any("num_cpu_threads" in word.replace("-", "_") for word in sys.argv)
        threads = {"OMP_NUM_THREADS": args.num_cpu_threads_per_process} if is_given else {}
        ranks = [
            Rank(argv, {**torchrun.worker_variables(launch, local), **threads}) for local in locals_
        ]

    def finish() -> None:
        failure = launch.failure(launch.wait())
        if failure:
            takeover.raise_briefly(subprocess.CalledProcessError(failure[0], argv), failure[1])

    launch.start(ranks, env)
    return finish


def _multi_gpu_launcher(stack: contextlib.ExitStack, args: Namespace) -> None:
    launch = _ask(stack, args)
    if launch:
        stack.enter_context(torchrun.bound_to(launch))
        if _lacks_devices(launch):
            stack.enter_context(guest.environment(ACCELERATE_USE_CPU="true"))


def _deepspeed_launcher(stack: contextlib.ExitStack, args: Namespace) -> None:
    route = args.deepspeed_multinode_launcher or "pdsh"
    uses_runner = (args.num_machines or 1) > 1 and route != "standard"
    if uses_runner and route != "nossh" and not takeover.runs_on_each_host():
        # DeepSpeed's runner reaches the other hosts, and is taken over on each.
        return
    launch = _ask(stack, args)
    if not launch:
        return
    stack.enter_context(torchrun.bound_to(launch))
    if uses_runner:
        # The workers get what the runner would have added. accelerate would have appended its own
        # environment to .deepspeed_env, so that wins over what the file holds.
        from_file = deepspeed.with_file_of_variables(os.environ)
        added = {name: value for name, value in from_file.items() if name not in os.environ}
        stack.enter_context(guest.environment(**{**added, **deepspeed.host_variables(launch)}))


def _ask(stack: contextlib.ExitStack, args: Namespace) -> Launch | None:
    """Unless accelerate is to run as it was written, makes `args` describe this host alone.

    That keeps it from reaching for other hosts, and from refusing a port that is in use. The ranks
    of a launch get their numbers from the launch.
    """
    hosts = max(int(args.num_machines or 1), 1)
    ranks = int(args.num_processes or 0) // hosts
    gpus = getattr(args, "gpu_ids", None)
    wish = Wish(
        "accelerate",
        args.training_script,
        hosts=hosts,
        ranks_per_host=ranks,
        # A config file for one machine has a machine rank too, which nobody chose.
        machine_rank=None if hosts == 1 or args.machine_rank is None else int(args.machine_rank),
        master_addr=str(args.main_process_ip or ""),
        master_port=int(args.main_process_port or 0),
        visible_gpus=None if gpus in (None, "all") else str(gpus),
    )
    answer = takeover.ask(stack, wish)
    launch = answer if isinstance(answer, Launch) else None
    if isinstance(answer, Launch) or answer.alone:
        args.num_machines, args.machine_rank = 1, 0
        args.num_processes = launch.rank_count if launch else ranks
        args.main_process_ip, args.main_process_port = takeover.LOOPBACK, takeover.free_port()
    return launch


def _lacks_devices(launch: Launch) -> bool:
    """Unless told to use CPUs, workers with no device each train alone, and say nothing."""
    return launch.world_size > 1 and takeover.job_number("GPUS_PER_HOST") == 0
