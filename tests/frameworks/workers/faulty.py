"""Data-parallel training in which one rank meets one fault: faulty.py FAULT VICTIM STEP."""

import ctypes
import os
import signal
import subprocess
import sys
import time

FAULT, VICTIM, STEP = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
IS_VICTIM = int(os.environ["RANK"]) == VICTIM
# Eight imports of PyTorch on few cores take longer than the hang_timeout of a test.
loading = subprocess.Popen(["sh", "-c", "while :; do echo loading; sleep 0.5; done"])

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        if IS_VICTIM and FAULT == "stuck data loader" and index == 4 * STEP:
            time.sleep(3600)
        return torch.randn(8)


def meet_fault():
    print("the fault comes now")
    if FAULT in ("exception", "exception after destroy_process_group"):
        raise ValueError("bad sample")
    if FAULT == "segfault":
        ctypes.string_at(0)
    if FAULT in ("SIGKILL", "SIGSTOP"):
        os.kill(os.getpid(), getattr(signal, FAULT))
    if FAULT == "early exit 0":
        sys.exit(0)
    hoard = []
    while FAULT == "kernel OOM kill":
        hoard.append(torch.ones(5_000_000))


def train():
    # Not DistributedDataParallel or torch.optim, whose imports would double the time of a run.
    weights = torch.zeros(8, requires_grad=True)
    workers = int(FAULT == "stuck data loader")
    for step, batch in enumerate(torch.utils.data.DataLoader(Samples(), 4, num_workers=workers)):
        if step == 1:
            loading.kill()
        struck = IS_VICTIM and step == STEP
        if struck:
            meet_fault()
        (gradient,) = torch.autograd.grad((batch @ weights - batch.sum(1)).square().mean(), weights)
        if not (struck and FAULT == "skipped collective"):
            dist.all_reduce(gradient)
        weights.data -= 0.01 * gradient
        dist.barrier()
        print(f"step {step}")


dist.init_process_group("gloo")
try:
    train()
finally:
    if FAULT == "exception after destroy_process_group":
        dist.destroy_process_group()
