"""Takes over torchrun, and all that ends in its launch_agent(), such as `tune run`."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from string import Template
from types import ModuleType
from typing import Any, Iterator, Sequence

import muster_hook
from muster_hook import keeper, takeover
from muster_hook.takeover import Finish, Launch, Rank, Wish

# The options that stood on torchrun's line. It is None if no line has been read.
_given: set[str] | None = None
# The launch that an outer launcher, such as accelerate, has already been given.
_bound: Launch | None = None


def patch(api: ModuleType) -> None:
    takeover.intercept(api, "launch_agent", "torchrun", functools.partial(_launch_agent, api))


def patch_flags(argparse_util: ModuleType) -> None:
    """Notes which options the line gives, since the others default to Muster's PET_* variables."""
    action = argparse_util.env
    real_init, real_call = action.__init__, action.__call__

    def init(*args: object, **kwargs: object) -> None:
        global _given
        _given = set()
        real_init(*args, **kwargs)

    def call(self: object, *args: object, **kwargs: object) -> None:
        if _given is not None:
            _given.add(getattr(self, "dest", ""))
        real_call(self, *args, **kwargs)

    action.__init__, action.__call__ = init, call


@contextlib.contextmanager
def bound_to(launch: Launch) -> Iterator[None]:
    """Meanwhile, launch_agent() starts that launch's ranks, whatever numbers it is given."""
    global _bound
    _bound = launch
    try:
        yield
    finally:
        _bound = None


def worker_variables(
    launch: Launch, local_rank: int, role: str = "default", run_id: str = "none"
) -> dict[str, object]:
    variables = {
        **launch.place_of(local_rank),
        "LOCAL_WORLD_SIZE": launch.rank_count,
        "GROUP_RANK": launch.machine_rank,
        "GROUP_WORLD_SIZE": launch.host_count,
        "ROLE_NAME": role,
        "ROLE_RANK": launch.first_rank + local_rank,
        "ROLE_WORLD_SIZE": launch.world_size,
        "TORCHELASTIC_RUN_ID": run_id,
        "TORCHELASTIC_RESTART_COUNT": takeover.job_number("ATTEMPT", 1) - 1,
        "TORCHELASTIC_MAX_RESTARTS": takeover.job_number("RESTARTS"),
        # There is no torchrun to serve the store, so rank 0 must.
        "TORCHELASTIC_USE_AGENT_STORE": False,
    }
    defaults = ["TORCH_NCCL_ASYNC_ERROR_HANDLING"]
    if launch.rank_count > 1:
        defaults.append("OMP_NUM_THREADS")
    return {**variables, **{name: 1 for name in defaults if name not in os.environ}}


def _launch_agent(
    api: ModuleType,
    stack: contextlib.ExitStack,
    config: Any,
    entrypoint: object,
    args: Sequence[object],
    *_newer: object,
    **_named: object,
) -> Finish | None:
    if not isinstance(entrypoint, str):
        _leave_function_to_torchrun(config)
        return None
    wish = _wish(config, _program(entrypoint, args))
    # A standalone torchrun makes up an id, which would differ from host to host.
    run_id = ("" if wish.standalone else config.run_id) or os.environ["MUSTER_JOB_ID"]
    role, child_failed = config.role, api.ChildFailedError
    launch = _bound or takeover.ask(stack, wish)
    if not isinstance(launch, Launch):
        if launch.alone:
            _place(config, 1, 0, f"{takeover.LOOPBACK}:{takeover.free_port()}")
        return None

    _warn_of_options(config)
    ranks = [
        Rank(
            [entrypoint, *(_substitute(word, local) for word in args)],
            worker_variables(launch, local, role, run_id),
        )
        for local in range(launch.rank_count)
    ]
    launch.start(ranks, os.environ)
    return functools.partial(_finish, child_failed, launch, wish.program)


def _finish(child_failed: type[Exception], launch: Launch, program: str) -> dict[int, None]:
    statuses = launch.wait()
    failure = launch.failure(statuses)
    if not failure:
        return {launch.first_rank + local: None for local in range(launch.rank_count)}
    error: Exception = RuntimeError(failure[1])
    # The ranks have run, so an unknown form of PyTorch's own error is no reason to fail otherwise.
    with contextlib.suppress(Exception):
        describe = sys.modules[child_failed.__module__].ProcessFailure
        failures = {
            launch.first_rank + local: describe(local, pid=0, exitcode=status, error_file="")
            for local, status in enumerate(statuses)
            if status
        }
        error = child_failed(program, failures)
    takeover.raise_briefly(error, failure[1])


def _wish(config: Any, program: str) -> Wish:
    def is_told(option: str, value: object, variable: str) -> bool:
        """It is not if the value only came from the PET_* variable as Muster set it."""
        return _given is None or option in _given or str(value) != os.environ.get(variable)

    hosts = takeover.hosts_within(config.min_nodes, config.max_nodes)
    ranks = config.nproc_per_node
    node = config.rdzv_configs.get("rank") if config.rdzv_backend == "static" else None
    address, port = takeover.split_endpoint(config.rdzv_endpoint)
    standalone = config.rdzv_endpoint == "localhost:0"
    return Wish(
        "torchrun",
        program,
        hosts=hosts if is_told("nnodes", hosts, "MUSTER_NUM_MACHINES") else 1,
        ranks_per_host=ranks if is_told("nproc_per_node", ranks, "MUSTER_RANKS_PER_HOST") else 0,
        machine_rank=None
        if node is None or not is_told("node_rank", node, "MUSTER_MACHINE_RANK")
        else int(node),
        master_addr="" if standalone else address,
        master_port=port,
        standalone=standalone,
    )


def _program(entrypoint: str, args: Sequence[object]) -> str:
    """torchrun runs `python -u [-m] PROGRAM`, or with --no-python the program itself."""
    words = [str(word) for word in args]
    if words[:1] == ["-u"] or entrypoint == sys.executable:
        return next((word for word in words if not word.startswith("-")), entrypoint)
    return entrypoint


def _substitute(word: object, local_rank: int) -> str:
    return Template(str(word)).safe_substitute(local_rank=local_rank)


def _place(config: Any, hosts: int, machine_rank: int, endpoint: str) -> None:
    config.min_nodes = config.max_nodes = hosts
    config.rdzv_backend, config.rdzv_endpoint = "static", endpoint
    config.rdzv_configs["rank"] = machine_rank


def _leave_function_to_torchrun(config: Any) -> None:
    """Only this process can call a function, so the most that can be done is to join the hosts."""
    keeper.warn(
        "torchrun was given a function to run, as with --run_path or elastic_launch(), so it starts"
        " its workers itself. They have no logs or verdicts of their own"
    )
    env = {**muster_hook.withheld, **os.environ}
    if env.get("MUSTER_LAUNCHER") == "script" and "MUSTER_RANK" not in env:
        # A script often overwrites MASTER_ADDR, but hardly ever these.
        endpoint = f"{env['PET_MASTER_ADDR']}:{env['PET_MASTER_PORT']}"
        hosts, machine_rank = map(takeover.job_number, ("NUM_MACHINES", "MACHINE_RANK"))
        _place(config, hosts, machine_rank, endpoint)
        config.run_id = env.get("MUSTER_JOB_ID", config.run_id)


def _warn_of_options(config: Any) -> None:
    # Before PyTorch 2.3, these settings were the config's own.
    specs = getattr(config, "logs_specs", config)
    logs = [
        f"--{name}"
        for name in ("redirects", "tee", "local_ranks_filter")
        if getattr(specs, name, None) or getattr(specs, f"_{name}", None)
    ]
    folder = str(getattr(specs, "root_log_dir", None) or getattr(specs, "log_dir", None) or "")
    # With no --log_dir, torchrun makes up a folder.
    if folder not in ("", os.devnull) and not os.path.basename(folder).startswith("torchelastic_"):
        logs.insert(0, "--log_dir")
    settings = {
        "max_restarts": "--max_restarts",
        "numa_options": "--numa_binding",
        "virtual_local_rank": "--virtual_local_rank",
    }
    others = [flag for name, flag in settings.items() if getattr(config, name, None)]
    takeover.warn_of_options("torchrun", logs, others)
