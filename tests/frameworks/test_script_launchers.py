"""accelerate, DeepSpeed and Paddle behind scripts that were written for other hosts."""

import pytest

from harness.frameworks import (
    PADDLE,
    activate,
    assert_joined,
    assert_placed,
    assert_trained_as_one,
    copy_example,
)


@pytest.mark.ci
def test_accelerate_called_from_python_with_no_config_forms_one_world_on_cpus(scripts):
    scripts.write(
        "state.py",
        """
        import torch
        from accelerate import Accelerator
        accelerator = Accelerator()
        rank, size = accelerator.process_index, accelerator.num_processes
        total = accelerator.reduce(torch.tensor(rank + 1), "sum").item()
        print(f"rank {rank} of {size} sums to {total}")
        accelerator.end_training()
        """,
    )
    scripts.write(
        "wrapper.py",
        """
        from accelerate.commands.launch import launch_command, launch_command_parser
        launch_command(launch_command_parser().parse_args(["state.py"]))
        print("the wrapper goes on")
        """,
    )
    run = scripts.run("python wrapper.py", ranks_per_host=1)
    assert_joined(run.stdout, 2)
    assert run.stdout.count("the wrapper goes on") == 2


def test_accelerates_thread_count_holds_only_if_it_is_given(scripts):
    launch = "python -m accelerate.commands.launch --cpu --no_python"
    run = scripts.run(f"""
        {launch} --num_cpu_threads_per_process 7 sh -c 'echo given $OMP_NUM_THREADS'
        {launch} sh -c 'echo default $OMP_NUM_THREADS'
    """)
    assert run.stdout.count("given 7\n") == run.stdout.count("default 1\n") == 4


def test_accelerate_does_not_reach_for_the_hosts_of_deepspeeds_hostfile(scripts):
    scripts.write("hostfile", "gpu-a slots=8\ngpu-b slots=8\n")
    scripts.write(".deepspeed_env", "NAME=pdsh\nACCELERATE_MIXED_PRECISION=stale\n")
    scripts.write("worker.sh", "python place.py $NAME-$CROSS_SIZE-$ACCELERATE_MIXED_PRECISION")
    run = scripts.run("""
        python -m accelerate.commands.launch --use_deepspeed --deepspeed_hostfile hostfile \\
          --num_machines 2 --num_processes 16 --main_process_ip gpu-a --no_python bash worker.sh
    """)
    assert_placed(run.stdout, "pdsh-2-no", 2)
    assert (scripts.ctl.work / ".deepspeed_env").read_text().count("\n") == 2


def test_deepspeed_starts_only_its_own_hosts_workers(scripts):
    scripts.write("hostfile", "gpu-a slots=8\ngpu-b slots=8\ngpu-c slots=8\n")
    run = scripts.run("""
        set -e
        deepspeed --hostfile hostfile --include gpu-a:0,1@gpu-c --enable_each_rank_log logs join.py
        python -m deepspeed.launcher.runner --num_nodes 4 --num_gpus 8 place.py unlisted
    """)
    assert_joined(run.stdout, 4)
    assert_placed(run.stdout, "unlisted", 2)
    assert any("not honour --enable_each_rank_log" in warning for warning in scripts.warnings())


def test_deepspeed_on_the_head_is_given_the_jobs_hosts(scripts):
    scripts.write(".deepspeed_env", "NAME=fanned\nMUSTER_HOST=stale\n")
    scripts.write("worker.sh", "python place.py $NAME")
    run = scripts.run("deepspeed --no_local_rank --no_python bash worker.sh", launcher="head")
    assert_placed(run.stdout, "fanned", 2)
    assert scripts.warnings() == []


def test_paddle_trains_as_one_on_the_jobs_hosts(scripts):
    activate(scripts.ctl, PADDLE)
    copy_example(scripts.ctl, "paddle")
    run = scripts.run("python -m paddle.distributed.launch --ips gpu-a,gpu-b,gpu-c train.py")
    assert "the number of hosts 3 becomes 2" in run.stderr
    assert_trained_as_one(run.stdout, 4)
    assert "trainer 3 of 4" in scripts.ctl("logs", "--rank", 3).stdout


def test_deepspeed_with_no_hostfile_keeps_off_an_excluded_gpu(hosts):
    ctl = hosts("h1", gpus=3)
    ctl.write("show.py", "import os; print('on', os.environ['CUDA_VISIBLE_DEVICES'])")
    done = ctl.run("deepspeed --exclude localhost:0 show.py", launcher="script")
    lines = sorted(line for line in done.stdout.splitlines() if line.startswith("[rank"))
    assert lines == ["[rank 0] on 1,2", "[rank 1] on 1,2"]
