"""DistributedDataParallel on CPUs, written for torchrun. It knows nothing of Muster."""

import argparse
import json
import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--save", help="rank 0 writes the final weights here, as JSON")
    options = parser.parse_args()

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    print(f"rank {rank} of {dist.get_world_size()}, local rank {os.environ['LOCAL_RANK']}")

    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    model = DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    # Each rank has data of its own, so equal weights show that gradients were shared.
    data = torch.Generator().manual_seed(1 + rank)
    for step in range(options.steps):
        inputs = torch.randn(32, 8, generator=data)
        loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"rank {rank} step {step} loss {loss.item():.4f}")

    weights = torch.nn.utils.parameters_to_vector(model.parameters())
    print(f"rank {rank} checksum {weights.sum().item():.8f}")
    if rank == 0 and options.save:
        with open(options.save, "w") as file:
            json.dump(weights.tolist(), file)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
