"""One training step of distilgpt2, on 2 sequences of 64 tokens."""

import torch
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").train()
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
tokens = torch.randint(model.config.vocab_size, (2, 64))
loss = model(tokens, labels=tokens).loss
loss.backward()
optimizer.step()
