"""The step and the loss of real frameworks, whose training code knows nothing of Muster."""

import json
import shutil

import pytest

from harness.frameworks import TORCH, TORCH_2024, activate
from harness.scripts import WORKERS
from harness.waiting import LIMIT


@pytest.fixture
def train(ctl):
    """Runs a worker as a job, and returns its status."""
    ctl.limit = 10 * LIMIT
    shutil.copytree(WORKERS, ctl.work, dirs_exist_ok=True)

    def run(*arguments, ranks=1, environment=TORCH, **keys):
        activate(ctl, environment)
        env = {"HOME": ctl.folder, "PYTHONPATH": ctl.work / "no_shm"}
        ctl.run(["python", *arguments], gpus=0, ranks_per_host=ranks, env=env, **keys)
        return ctl.status()

    return run


def result(ctl, name, job):
    return json.loads((ctl.work / f"{name}-{job['id']}-0.json").read_text())


def assert_seen_and_unchanged(ctl, train, losses, ranks):
    """Trains with each framework in turn, with the hook and without. Returns both jobs."""
    hooked, bare = (train("train_with.py", *losses, ranks=ranks, hook=on) for on in (True, False))
    for name, loss in losses.items():
        seen = result(ctl, name, hooked)
        assert (seen["steps"], seen["loss"]) == ([1, 2, 3, 4, 5, 6], loss), name
        assert seen["weights"] == result(ctl, name, bare)["weights"], name
    assert (hooked["progress"]["step"], hooked["progress"].get("loss")) == (6, loss)
    assert (hooked["warnings"], "progress" in bare) == ([], False)
    return hooked, bare


def test_ddp_and_both_fsdps_show_their_steps_and_no_loss(ctl, train):
    assert_seen_and_unchanged(ctl, train, {"plain": None}, ranks=2)


@pytest.mark.ci
def test_the_compiler_and_each_framework_work_as_without_the_hook(ctl, train):
    frameworks = dict.fromkeys(["trainer", "lightning", "pytorch_lightning", "deepspeed"], 2.5)
    jobs = assert_seen_and_unchanged(ctl, train, {"compiled": None, **frameworks}, ranks=1)
    hooked, bare = (result(ctl, "compiled", job)["compiler"] for job in jobs)
    assert hooked["graphs"] == bare["graphs"] != []
    assert hooked["breaks"] <= bare["breaks"]


@pytest.mark.parametrize("year", [2024, 2026])
def test_odd_loops_are_counted_and_no_gpu_is_waited_for(ctl, train, year):
    job = train("odd_loops.py", environment=TORCH_2024 if year == 2024 else TORCH)
    assert "14 loops were counted" in ctl("logs").stdout
    (warning,) = job["warnings"]
    assert "cannot count steps in a CUDA graph" in warning


def test_an_unknown_trainer_harms_no_job(ctl, train):
    """One has lost the function that the hook wraps, and one the count that the hook reads."""
    ctl.write("pytorch_lightning/trainer/call.py", "")
    ctl.write("pytorch_lightning/__init__.py", "")
    ctl.write("transformers/__init__.py", "")
    ctl.write(
        "transformers/trainer_callback.py",
        "class CallbackHandler:\n    def call_event(self, event, *args): return event\n",
    )
    ctl.write(
        "new.py",
        "import torch, pytorch_lightning.trainer.call\n"
        "from transformers.trainer_callback import CallbackHandler\n"
        "optimizer = torch.optim.SGD([torch.ones(1)], lr=1)\n"
        "for event in ('on_train_begin', 'on_step_end', 'on_step_end'):\n"
        "    assert CallbackHandler().call_event(event, None, None, None) == event\n"
        "    optimizer.step()\n",
    )
    job = train("new.py", environment=TORCH_2024)
    lightning, trainer = job["warnings"]
    assert "no attribute '_call_callback_hooks'" in lightning
    assert "could not read the Trainer's progress" in trainer
    assert job["progress"]["step"] == 3
