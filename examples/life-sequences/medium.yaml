# The medium preset of life-sequencing-dutch; see docs/life-sequences.md.
model:
  init: random
  tokenizer: vocab.csv
  config: {model_type: life2vec, hidden_size: 280, hidden_ff: 2210, n_encoders: 5}
data:
  train: train.h5
  eval: train.h5
  train_rows: "5000:"  # the first rows are the validation set
  eval_rows: ":5000"
train: {duration: 30ep, batch: 64, clip_norm: 0}
optimizer:
  lr: 1.0e-4
  betas: [0.9, 0.999]
  eps: 1.0e-6
  weight_decay: 0.01
  no_decay: [embedding.token, "!res_abs", "!res_seg"]
schedule: {name: one_cycle, warmup: 0.05dur, warmup_start: 0.0333333333, final: 3.33333333e-6, peak_beta1: 0.85}
eval: {every: 0.5ep}
checkpoint: {keep_best: true}
output: runs/medium
