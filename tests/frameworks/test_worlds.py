"""Real PyTorch that does not form the job's one world never passes for a success."""

import pytest

from harness.frameworks import assert_joined

LAUNCH = "torchrun --nnodes $NNODES --nproc_per_node 1"
BACKWARD = """
    import signal, torch
    torch.ones(1, requires_grad=True).sum().backward()
    assert not hasattr(torch.autograd.backward, "__wrapped__"), "the hook is still in the way"
"""


@pytest.mark.ci
def test_ranks_that_each_make_a_world_fail_the_job(scripts):
    scripts.write(
        "split.py",
        """
        import signal, torch.distributed as dist
        dist.init_process_group("gloo", "tcp://127.0.0.1:6000?rank=0&world_size=1")
        signal.pause()
        """,
    )
    run = scripts.run(f"{LAUNCH} split.py", status=125, ranks_per_host=1)
    assert "1 rank joined a world of 1 as rank 0" in run.stderr


def test_training_with_no_group_fails_a_script_and_warns_other_jobs(scripts):
    scripts.write("alone.py", BACKWARD)
    scripts.write("forever.py", BACKWARD + "    signal.pause()\n")
    run = scripts.run("python forever.py", status=125, ranks_per_host=1)
    assert "on h2, 1 process began to train with no process group" in run.stderr

    scripts.run("python alone.py", launcher="torch", ranks_per_host=1)
    (warning,) = scripts.warnings()
    assert "began to train with no process group" in warning


def test_a_fake_group_and_a_data_loader_are_no_worlds(scripts):
    scripts.write(
        "careful.py",
        """
        import torch, torch.distributed as dist
        from torch.testing._internal.distributed.fake_pg import FakeStore
        import join

        def differentiate(batch):
            torch.ones(1, requires_grad=True).sum().backward()
            return batch

        loader = torch.utils.data.DataLoader([7], num_workers=1, collate_fn=differentiate)
        assert list(loader) == [[7]]
        dist.init_process_group("fake", rank=0, world_size=64, store=FakeStore())
        assert not hasattr(torch.autograd.backward, "__wrapped__"), "the hook is still in the way"
        dist.destroy_process_group()
        join.main()
        """,
    )
    assert_joined(scripts.run(f"{LAUNCH} careful.py", ranks_per_host=1).stdout, 2)
    assert scripts.warnings() == []


def test_a_launcher_that_escapes_the_hook_is_named_with_the_reason(scripts):
    line = "python -I -m torch.distributed.run --standalone --nnodes 1 --nproc_per_node 1 join.py"
    run = scripts.run(line, status=125, ranks_per_host=1)
    assert "its Python was started with -I" in run.stderr


def test_a_function_is_left_to_torchrun_which_joins_the_jobs_hosts(scripts):
    scripts.write(
        "spawn.py",
        """
        from torch.distributed.launcher import LaunchConfig, elastic_launch
        import join
        if __name__ == "__main__":
            config = LaunchConfig(1, 1, 1, rdzv_backend="c10d", rdzv_endpoint="localhost:0")
            elastic_launch(config, join.main)()
        """,
    )
    assert_joined(scripts.run("python spawn.py", ranks_per_host=1).stdout, 2)
    assert any("a function to run" in warning for warning in scripts.warnings())


def test_so_is_one_that_a_standalone_torchrun_is_to_run(scripts):
    command = "torchrun --standalone --nproc_per_node 1 --run_path join.py"
    assert_joined(scripts.run(command, ranks_per_host=1).stdout, 2)
