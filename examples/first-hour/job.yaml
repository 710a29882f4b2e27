# Teaches a chat model to answer like a ship's captain, by QLoRA. A language model wrote the chats.
model:
  source: HuggingFaceTB/SmolLM2-135M-Instruct
  lora: {rank: 16}
  quantize: nf4
data:
  train: chats.jsonl
  held_out: 0.1
train:
  duration: 2ep
  batch: 8
optimizer:
  lr: 1.0e-3
output: runs/captain
