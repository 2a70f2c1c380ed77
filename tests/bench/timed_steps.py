"""timed_steps.py FRAMEWORK SECONDS [probe]: trains for that long, and writes times.json.

With `probe`, it also times each call that the hook makes in the training thread.
"""

import itertools
import json
import statistics
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

WARM_UP_STEPS = 20
WIDTH, BATCH = 256, 256
torch.set_num_threads(1)
DATA = torch.randn(BATCH, WIDTH)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(8)))

    def forward(self, x=None, labels=None):
        return {"loss": self.layers(DATA).square().mean()}


class Timer:
    def __init__(self, seconds, probe):
        self._seconds = seconds
        self._ends, self._in_hook = [], [0.0]
        # The time, and the CPU time of the hook's thread, at each of its reports.
        self._reports = []
        if probe:
            self._probe()

    def _probe(self):
        # The compiler's import replaces observers._call, so it must come first.
        import torch._dynamo  # noqa: F401

        from muster_hook import observers, progress

        def sample():
            self._reports.append((time.perf_counter(), time.thread_time()))
            return real_sample()

        def timed(*args):
            start = time.perf_counter()
            real(*args)
            self._in_hook[-1] += time.perf_counter() - start

        real_sample, progress.sample = progress.sample, sample
        real, observers._call = observers._call, timed

    def end_step(self):
        """Returns whether to stop. Ranks must agree, so the warm-up's pace sets a count."""
        self._ends.append(time.perf_counter())
        self._in_hook.append(0.0)
        if len(self._ends) == WARM_UP_STEPS:
            each = (self._ends[-1] - self._ends[-11]) / 10
            steps = [WARM_UP_STEPS + max(int(self._seconds / each), 10)]
            if dist.is_initialized():
                dist.broadcast_object_list(steps)
            (self._steps,) = steps
            Path("warm").touch()
        return len(self._ends) > WARM_UP_STEPS and len(self._ends) >= self._steps

    def results(self):
        ends = self._ends[WARM_UP_STEPS:]
        reports = [report for report in self._reports if ends[0] < report[0] < ends[-1]]
        shares = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in itertools.pairwise(reports)]
        return {
            "step": statistics.median(b - a for a, b in itertools.pairwise(ends)),
            "ends": ends,
            "in_hook": statistics.median(self._in_hook[WARM_UP_STEPS:-1]),
            "watcher_share": statistics.fmean(shares or [0]),
        }


def ddp(timer):
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(Model())
    optimizer = torch.optim.AdamW(model.parameters())
    while not timer.end_step():
        optimizer.zero_grad()
        model(DATA)["loss"].backward()
        optimizer.step()


def deepspeed(timer):
    import deepspeed

    model = Model()
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.AdamW(model.parameters()),
        config={"train_micro_batch_size_per_gpu": BATCH},
    )
    while not timer.end_step():
        engine.backward(engine(DATA)["loss"])
        engine.step()


def trainer(timer):
    import transformers

    class Stopper(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_training_stop = timer.end_step()

    arguments = transformers.TrainingArguments(
        "out", max_steps=10**6, save_strategy="no", use_cpu=True, disable_tqdm=True, report_to=[]
    )
    data = [{"x": 0}] * 10**5
    transformers.Trainer(Model(), arguments, train_dataset=data, callbacks=[Stopper()]).train()


def lightning(timer):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def training_step(self, batch):
            return self.model()["loss"]

        def on_train_batch_end(self, *_):
            self.trainer.should_stop = timer.end_step()

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    lightning.Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(Module(), range(10**6))


if __name__ == "__main__":
    timer = Timer(float(sys.argv[2]), probe="probe" in sys.argv)
    globals()[sys.argv[1]](timer)
    if not dist.is_initialized() or dist.get_rank() == 0:
        Path("times.json").write_text(json.dumps(timer.results()))
    # Otherwise gloo's threads now and then abort the process as it exits.
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()
