"""Training that can be started again at any moment, and still ends with the same weights.

That takes three things: a checkpoint on a disk that every host sees, a save that is all or nothing,
and data that depends on the step and not on how many batches this process has drawn.
"""

import argparse
import hashlib
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist


def save(state: dict[str, object], path: Path) -> None:
    # A rank of the last attempt may live on, on a host that is cut off.
    draft = path.with_suffix(f".attempt{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}")
    with open(draft, "wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--pause", type=float, default=0.02, help="seconds a step, for watching")
    options = parser.parse_args()

    dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    first_step = 0
    if options.checkpoint.exists():
        state = torch.load(options.checkpoint)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        first_step = state["step"]
    print(f"starting at step {first_step}")

    for step in range(first_step, options.steps):
        inputs = torch.randn(32, 8, generator=torch.Generator().manual_seed(step * ranks + rank))
        loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True)) / ranks
        optimizer.zero_grad()
        loss.backward()
        # Not DistributedDataParallel, which sums in another order in its first step, and so rounds
        # differently after a restart.
        for weights in model.parameters():
            dist.all_reduce(weights.grad)
        optimizer.step()
        time.sleep(options.pause)
        if rank == 0 and (step + 1) % 25 == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            save({**state, "step": step + 1}, options.checkpoint)
            print(f"saved step {step + 1}, loss {loss.item() * ranks:.4f}")

    final = torch.nn.utils.parameters_to_vector(model.parameters())
    print(f"weights {hashlib.sha256(final.detach().numpy().tobytes()).hexdigest()}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
