"""The real commands of tools that start a launcher, with only their training module replaced."""

import subprocess

import pytest

from harness.frameworks import TORCH, WRAPPERS, assert_joined

# It joins as the tools' own modules do: accelerate's state decides whether there is a group.
ACCELERATED = """
import torch
from accelerate import Accelerator
accelerator = Accelerator()
rank, size = accelerator.process_index, accelerator.num_processes
print(f"rank {rank} of {size} sums to {accelerator.reduce(torch.tensor(rank + 1), 'sum').item()}")
"""
PLAIN = "import runpy; runpy.run_path('join.py', run_name='__main__')\n"


@pytest.fixture
def replace(scripts):
    """Gives a module new text in a copy of its package, and returns the variables that use it."""

    def copy(module, text, environment=WRAPPERS):
        (real,) = environment.glob(f"lib/*/site-packages/{module.split('/')[0]}")
        site = scripts.ctl.work / "site"
        site.mkdir()
        subprocess.run(["cp", "--recursive", real, site], check=True)
        assert (site / module).exists()
        (site / module).write_text(text)
        return {"PYTHONPATH": site}

    return copy


def test_llamafactory(scripts, replace):
    env = replace("llamafactory/train/tuner.py", f"def run_exp(): {PLAIN}")
    run = scripts.run("NNODES=1 llamafactory-cli train sft.yaml", env=env)
    assert_joined(run.stdout, 4)


def test_trl(scripts, replace):
    real = next(TORCH.glob("lib/*/site-packages/trl/scripts/sft.py")).read_text()
    # The command imports this module for its parser, so only the part that a worker runs goes.
    parser, main, _ = real.partition('if __name__ == "__main__":')
    env = replace("trl/scripts/sft.py", f"{parser}{main}\n    exec({ACCELERATED!r})\n", TORCH)
    line = "trl sft --model_name_or_path tiny --dataset_name chats --output_dir out --use_cpu true"
    assert_joined(scripts.run(f"{line} --num_processes 4 --num_machines 2", env=env).stdout, 4)


def test_torchtune(scripts, replace):
    env = replace("recipes/full_finetune_distributed.py", PLAIN)
    # `tune` looks for its recipes beside its own package.
    (real,) = WRAPPERS.glob("lib/*/site-packages/torchtune")
    (env["PYTHONPATH"] / "torchtune").symlink_to(real)
    line = "tune run --nproc_per_node 2 full_finetune_distributed --config llama3_2/1B_full"
    assert_joined(scripts.run(line, env=env).stdout, 4)


@pytest.mark.parametrize(
    ("flags", "module"),
    [("", ACCELERATED), ("--launcher torchrun -- --nnodes=$NNODES --nproc-per-node=2", PLAIN)],
    ids=["accelerate", "torchrun"],
)
def test_axolotl(scripts, replace, flags, module):
    scripts.write("sft.yaml", "base_model: tiny\n")
    env = replace("axolotl/cli/train.py", module) | {"AXOLOTL_DO_NOT_TRACK": 1}
    assert_joined(scripts.run(f"axolotl train sft.yaml {flags}", env=env).stdout, 4)


def test_xtuner(scripts, replace):
    """Left to itself, it picks another port on each host, and 127.0.0.1 for the master."""
    module = f"if __name__ == '__main__': {PLAIN}"
    env = replace("xtuner/tools/train.py", module)
    assert_joined(scripts.run("xtuner train sft.py", env=env).stdout, 4)


@pytest.mark.parametrize(
    ("launcher", "hosts"), [("script", "gpu-a,gpu-b,gpu-c"), ("head", "h1,h2")]
)
def test_colossalai(scripts, launcher, hosts):
    """Left to itself, it needs an sshd on each host."""
    scripts.write("worker.py", f"import os; assert os.environ['WORD'] == 'passed'; {PLAIN}")
    line = f"WORD=passed colossalai run --nproc_per_node 8 --host {hosts} worker.py"
    assert_joined(scripts.run(line, launcher=launcher, ranks_per_host=1).stdout, 2)
