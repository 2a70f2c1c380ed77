"""A small model under accelerate. The config file decides between DDP, DeepSpeed and FSDP."""

import os

import torch
from accelerate import Accelerator, PartialState
from torch.utils.data import DataLoader, TensorDataset


def main() -> None:
    if os.environ.get("ACCELERATE_USE_DEEPSPEED") == "true" and not torch.cuda.is_available():
        # Under any launcher, accelerate forms no group for DeepSpeed on CPUs unless it has one.
        PartialState(cpu=True)
    accelerator = Accelerator()
    torch.manual_seed(0)
    inputs = torch.randn(512, 8)
    loader = DataLoader(TensorDataset(inputs, inputs.sum(1, keepdim=True)), batch_size=8)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    print(
        f"process {accelerator.process_index} of {accelerator.num_processes}"
        f" as {accelerator.distributed_type.value}"
        f" on devices [{os.environ.get('CUDA_VISIBLE_DEVICES', '')}]"
    )
    if plugin := accelerator.state.deepspeed_plugin:
        print(f"ZeRO stage {plugin.zero_stage}")

    for batch, targets in loader:
        accelerator.backward(torch.nn.functional.mse_loss(model(batch), targets))
        optimizer.step()
        optimizer.zero_grad()
    # Each process saw other batches, so equal sums show that they trained as one.
    print(f"checksum {sum(weights.sum().item() for weights in model.parameters()):.6f}")
    accelerator.end_training()


if __name__ == "__main__":
    main()
