"""Fine-tunes a sequence-to-sequence model to summarise, under accelerate."""

import argparse

import reports
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-t5/t5-small", help="a name or a folder")
    parser.add_argument("--epochs", type=int, default=1)
    options = parser.parse_args()

    accelerator = Accelerator()
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForSeq2SeqLM.from_pretrained(options.model).train()

    def encode(pairs: list[tuple[str, str]]) -> dict[str, torch.Tensor]:
        texts, summaries = map(list, zip(*pairs, strict=True))
        batch = tokenizer(texts, text_target=summaries, padding=True, return_tensors="pt")
        labels = batch["labels"].masked_fill(batch["labels"] == tokenizer.pad_token_id, -100)
        return {
            "input_ids": batch["input_ids"],
            "attention_mask": batch["attention_mask"],
            "labels": labels,
        }

    loader = DataLoader(reports.load(), batch_size=4, collate_fn=encode)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    print(f"process {accelerator.process_index} of {accelerator.num_processes}")
    for epoch in range(options.epochs):
        for batch in loader:
            loss = model(**batch).loss
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
        print(f"epoch {epoch} loss {loss.item():.4f}")
    print(f"checksum {sum(weights.sum().item() for weights in model.parameters()):.6f}")
    accelerator.end_training()


if __name__ == "__main__":
    main()
