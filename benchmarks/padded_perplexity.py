"""The usual perplexity loop with transformers: padded batches of documents, cut into windows.

python padded_perplexity.py MODEL CORPUS BATCH_SIZE
"""

import json
import math
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

name, corpus = sys.argv[1:3]
batch_size = int(sys.argv[3])
tokenizer = AutoTokenizer.from_pretrained(name)
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
window = model.config.max_position_embeddings
with open(corpus) as lines:
    documents = [[tokenizer.bos_token_id, *tokenizer.encode(json.loads(line)["text"])] for line in lines]
rows = []
for tokens in documents:
    for start in range(0, len(tokens) - 1, window - 1):  # windows overlap by the token that is not scored
        rows.append(tokens[start : start + window])
nats = count = 0
for first in range(0, len(rows), batch_size):
    batch = [torch.tensor(row) for row in rows[first : first + batch_size]]
    labels = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_value=-100)
    with torch.inference_mode():
        loss = model(labels.clamp(min=0), attention_mask=labels >= 0, labels=labels, use_cache=False).loss
    scored = int((labels[:, 1:] >= 0).sum())
    nats += float(loss) * scored
    count += scored
print(f"perplexity {math.exp(nats / count):.4f}")
