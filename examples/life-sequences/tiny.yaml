# The presets' recipe at a size that trains in a minute, for the population of make_population.py.
model:
  init: random
  tokenizer: vocab.csv
  config: {model_type: life2vec, hidden_size: 48, hidden_ff: 128, n_encoders: 2, n_heads: 3, n_local: 2,
           local_window_size: 12, num_random_features: 32, max_length: 72}
data:
  train: train.h5
  eval: train.h5
  train_rows: "500:"  # the first rows are the validation set
  eval_rows: ":500"
train: {duration: 15ep, batch: 32, clip_norm: 0}
optimizer:
  lr: 5.0e-3
  betas: [0.9, 0.999]
  eps: 1.0e-6
  weight_decay: 0.01
  no_decay: [embedding.token, "!res_abs", "!res_seg"]
schedule: {name: one_cycle, warmup: 0.05dur, warmup_start: 0.0333333333, final: 3.33333333e-6, peak_beta1: 0.85}
eval: {every: 1ep}
checkpoint: {keep_best: true}
output: runs/tiny
