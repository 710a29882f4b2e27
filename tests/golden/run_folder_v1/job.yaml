model:
  source: "../models/llama3_2"
  init: pretrained
  tokenizer: null
data:
  train: "../models/samples.jsonl"
  eval: "../models/samples.jsonl"
  columns:
    prompt: null
    response: null
    text: null
  max_length: 512
  shuffle: false
  drop_last: false
train:
  duration: 3ba
  batch: 4
  microbatch_tokens: 480
  precision: fp32
  master_dtype: fp32
  gradient_dtype: fp32
  deterministic: true
  clip_norm: 0.5
  seed: 17
  device: cpu
optimizer:
  name: adamw
  lr: 0.003
  betas: [0.9, 0.999]
  eps: 1.0e-08
  weight_decay: 0.1
  state_dtype: fp32
schedule:
  name: cosine
  warmup: 2ba
parallel:
  tensor: 1
  pipeline: 1
  interleave: 1
  zero: 0
  shard_group: all
  offload: none
  recompute: none
eval:
  every: 1ep
  first: false
export:
  dtype: bf16
output: "."
