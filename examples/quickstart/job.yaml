# Teaches a pretrained model to answer like a ship's captain.
model:
  source: HuggingFaceTB/SmolLM2-135M
data:
  train: train.jsonl
  eval: eval.jsonl
train:
  duration: 2ep
  batch: 10
optimizer:
  lr: 2.0e-4
schedule:
  warmup: 3ba
eval:
  first: true
output: ../../runs/quickstart
