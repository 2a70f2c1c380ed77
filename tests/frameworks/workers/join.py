"""Joins a process group, and adds up the ranks' numbers to show that it is one."""

import sys

import torch
import torch.distributed as dist


def main():
    dist.init_process_group("gloo")
    total = torch.tensor(dist.get_rank() + 1)
    dist.all_reduce(total)
    sys.stdout.write(f"rank {dist.get_rank()} of {dist.get_world_size()} sums to {total.item()}\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
