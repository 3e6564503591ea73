"""The usual perplexity loop with transformers: padded batches of documents, cut into windows.

python padded_perplexity.py MODEL CORPUS BATCH_SIZE
"""

import json
import math
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

name, corpus, size = sys.argv[1], sys.argv[2], int(sys.argv[3])
tokenizer = AutoTokenizer.from_pretrained(name)
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
window = model.config.max_position_embeddings
with open(corpus) as lines:
    documents = [[tokenizer.bos_token_id, *tokenizer.encode(json.loads(line)["text"])] for line in lines]
rows = [tokens[at : at + window] for tokens in documents for at in range(0, len(tokens) - 1, window - 1)]
nats = count = 0
for first in range(0, len(rows), size):
    batch = [torch.tensor(row) for row in rows[first : first + size]]
    labels = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_value=-100)
    with torch.inference_mode():
        loss = model(labels.clamp(min=0), attention_mask=labels >= 0, labels=labels, use_cache=False).loss
    scored = int((labels[:, 1:] >= 0).sum())
    nats, count = nats + float(loss) * scored, count + scored
print(f"perplexity {math.exp(nats / count):.4f}")
