"""Launchers that start other launchers, or that are left to run on one host."""

import pytest

from harness.frameworks import PADDLE, activate, assert_placed


def test_accelerate_on_the_head_reaches_the_hosts_through_deepspeed(scripts):
    scripts.write("hostfile", "h1 slots=2\nh2 slots=2\n")
    scripts.write("worker.sh", "python place.py stage-$ACCELERATE_DEEPSPEED_ZERO_STAGE")
    script = """
        accelerate launch --use_deepspeed --zero_stage 3 --deepspeed_hostfile hostfile \\
          --num_machines 2 --num_processes 4 --machine_rank 0 --no_python bash worker.sh
    """
    assert_placed(scripts.run(script, launcher="head").stdout, "stage-3", 2)
    assert "MUSTER_" not in (scripts.ctl.work / ".deepspeed_env").read_text()


@pytest.mark.parametrize(
    "launcher",
    [
        "accelerate launch --multi_gpu --num_processes 2",
        "deepspeed --num_gpus 2",
        "python -m paddle.distributed.launch --nproc_per_node 2",
    ],
)
def test_one_host_goes_on_alone_after_training(scripts, launcher):
    if "paddle" in launcher:
        activate(scripts.ctl, PADDLE)
    scripts.write(
        "size.py",
        """
        import os
        size = os.environ.get("PADDLE_TRAINERS_NUM") or os.environ["WORLD_SIZE"]
        open(f"worker-{os.getpid()}", "w").write(f"{size} {os.environ.get('MUSTER_RANK')}")
        """,
    )
    run = scripts.run(f"""
        set -e
        {launcher} place.py together
        if [ $NODE_RANK = 0 ]; then {launcher} size.py; fi
    """)
    assert_placed(run.stdout, "together", 2)
    assert [path.read_text() for path in scripts.ctl.work.glob("worker-*")] == ["2 None"] * 2
