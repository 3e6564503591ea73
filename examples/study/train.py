"""Stands in for your own training: continues pretraining, fine-tunes, and then damages a copy."""

import json
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32).train()
torch.manual_seed(0)


def read(path: str) -> list[str]:
    with open(path) as file:
        return [tokenizer.eos_token + json.loads(line)["text"] for line in file]


def train(texts: list[str], rate: float, length: int) -> None:
    tokens = torch.tensor([token for text in texts for token in tokenizer.encode(text)])
    rows = tokens[: len(tokens) // length * length].view(-1, length)
    batches = rows[torch.randperm(len(rows))].split(4)
    optimizer = torch.optim.AdamW(model.parameters(), rate)
    for step, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = rate * min((step + 1) / 4, 1 - step / len(batches))
        model(batch, labels=batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()


def save(name: str) -> None:
    model.save_pretrained(f"checkpoints/{name}")
    tokenizer.save_pretrained(f"checkpoints/{name}")


for epoch in (1, 2):
    train(read("data/kept.jsonl"), 8e-6 / epoch, 128)
    save(f"epoch-{epoch}")
train(2 * read("data/task.jsonl") + read("data/kept.jsonl")[:50], 2e-5, 64)  # some old text limits forgetting
save("tuned")
with torch.no_grad():
    for weight in model.parameters():
        noise = 0.25 * weight.std() * torch.randn_like(weight)
        if weight.dim() > 1:  # not the norms and biases
            weight += noise
save("damaged")
