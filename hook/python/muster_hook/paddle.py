"""Takes over `python -m paddle.distributed.launch` and `fleetrun`, for collective jobs."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from muster_hook import keeper, takeover
from muster_hook.takeover import Finish, Launch, Rank, Wish

# Paddle uses an endpoint only as a rank's name. Nothing binds the port, so it need not be free.
FIRST_PORT = 6070
NOT_COLLECTIVE = ("servers", "server_num", "trainers", "trainer_num")
TUNING = ("auto_tuner_json", "auto_parallel_config")


def patch(controllers: ModuleType) -> None:
    """init() makes the controller that would meet the other hosts and start the workers."""
    handler = functools.partial(_init, controllers)
    takeover.intercept(controllers, "init", "Paddle's launcher", handler)


def _init(controllers: ModuleType, stack: contextlib.ExitStack, ctx: Any) -> Finish | None:
    args = ctx.args
    if ctx.node.device.labels == [""]:
        # Paddle takes the empty CUDA_VISIBLE_DEVICES of a job with no GPUs for one GPU.
        ctx.node.device.labels = []
    special = any(getattr(args, name, None) for name in NOT_COLLECTIVE + TUNING)
    if special or args.run_mode not in (None, "collective"):
        keeper.warn("Muster takes over Paddle's launcher only for collective jobs with no tuning")
        return None
    argv = controllers.CollectiveController._get_entrypoint(SimpleNamespace(ctx=ctx))
    env = ctx.get_envs()
    logs = ["--log_dir"] if args.log_dir not in ("log", "") else []
    others = ["--elastic_level"] if args.elastic_level > 0 else []
    launch = takeover.ask(stack, _wish(ctx))
    if not isinstance(launch, Launch):
        if launch.alone:
            args.nnodes, args.rank, args.master, args.ips = "1", -1, None, None
            # The workers' variables come from a copy that was made before the launcher asked.
            ctx.envs = dict(os.environ)
        return None

    takeover.warn_of_options("Paddle", logs, others)
    endpoints = _endpoints(launch)
    shared = {
        "PADDLE_MASTER": f"{launch.master_addr}:{launch.master_port}",
        "PADDLE_NNODES": launch.host_count,
        "PADDLE_GLOBAL_SIZE": launch.world_size,
        "PADDLE_TRAINERS_NUM": launch.world_size,
        "PADDLE_LOCAL_SIZE": launch.rank_count,
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "PADDLE_AUTO_CLUSTER": getattr(args, "auto_cluster_config", 0),
        "PADDLE_LOG_DIR": os.path.abspath(args.log_dir),
    }
    ranks = []
    for local in range(launch.rank_count):
        rank = launch.first_rank + local
        own = {
            # Paddle prefers MASTER_ADDR and MASTER_PORT to its own variable, and a script has them.
            **launch.place_of(local),
            **_device_variables(ctx, launch, local),
            "PADDLE_GLOBAL_RANK": rank,
            "PADDLE_TRAINER_ID": rank,
            "PADDLE_LOCAL_RANK": local,
            "PADDLE_RANK_IN_NODE": local,
            "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
        }
        ranks.append(Rank(argv, own))

    def finish() -> None:
        """The real controller ends the process too, even when all went well."""
        failure = launch.failure(launch.wait())
        if failure:
            keeper.say(failure[1])
        raise SystemExit(failure[0] if failure else 0)

    launch.start(ranks, {**env, **{name: str(value) for name, value in shared.items()}})
    return finish


def _wish(ctx: Any) -> Wish:
    args = ctx.args
    nnodes, master = args.nnodes, args.master
    # Paddle lets two variables that Muster has set override its line, but the line is the wish.
    line, _ = sys.modules[type(ctx).__module__].parse_args()
    if nnodes == os.environ["MUSTER_NUM_MACHINES"]:
        nnodes = line.nnodes
    if master == f"{os.environ.get('PET_MASTER_ADDR')}:{os.environ.get('PET_MASTER_PORT')}":
        master = line.master
    counts = [int(count) for count in str(nnodes or 1).split(":")]
    hosts = takeover.hosts_within(counts[0], counts[-1])
    if args.ips and not master:
        hosts = len(args.ips.split(","))
    # An etcd:// address is where launchers meet, and not the workers' master.
    address, port = takeover.split_endpoint("" if "://" in str(master) else master or "")
    return Wish(
        "paddle.distributed.launch",
        args.training_script,
        hosts=hosts,
        ranks_per_host=int(args.nproc_per_node or len(_listed(args.devices))),
        machine_rank=int(args.rank),
        master_addr=address,
        master_port=port,
        visible_gpus=args.devices or None,
    )


def _endpoints(launch: Launch) -> list[str]:
    """Every host must come to the same list, though it knows only its own number of ranks."""
    hosts = os.environ["MUSTER_HOST_ADDRESSES"].split(",")
    return [
        f"{hosts[rank * launch.host_count // launch.world_size]}:{FIRST_PORT + rank % 8192}"
        for rank in range(launch.world_size)
    ]


def _device_variables(ctx: Any, launch: Launch, local_rank: int) -> dict[str, object]:
    gpus = takeover.job_number("GPUS_PER_HOST")
    if gpus == 0:
        return {"PADDLE_DISTRI_BACKEND": "gloo"}
    device = ctx.node.device
    variables = dict(device.get_custom_device_envs()) if device.dtype == "custom_device" else {}
    # Paddle wants indexes among the visible devices, and gives a host's only worker all of them.
    count = min(len(_listed(ctx.args.devices)) or gpus, gpus)
    indexes = range(count) if launch.rank_count == 1 else [local_rank % gpus]
    return {**variables, device.get_selected_device_key(): ",".join(map(str, indexes))}


def _listed(devices: str | None) -> list[str]:
    return devices.split(",") if devices else []
