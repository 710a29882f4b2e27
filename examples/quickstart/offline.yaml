# Needs no download: a tiny Llama learns the same rows from random weights.
model:
  source: ./tiny
  init: random
data:
  train: train.jsonl
  eval: eval.jsonl
train:
  duration: 12ep
  batch: 10
optimizer:
  lr: 3.0e-3
  weight_decay: 0.1
schedule:
  warmup: 10ba
eval:
  every: 3ep
  first: true
output: ../../runs/quickstart
