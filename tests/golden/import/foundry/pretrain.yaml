variables:
  here: .
  models: ../../models

max_seq_len: 24
model:
  name: mpt_causal_lm
  d_model: 12
  n_heads: 2
  n_layers: 2
  max_seq_len: 150
  vocab_size: 67
  logit_scale: 0.7
  loss_fn: torch_crossentropy
  attn_config:
    attn_impl: torch
tokenizer:
  name: ${variables.here}/tokenizer

train_loader:
  name: text
  dataset:
    local: ${variables.here}/shards
    split: tokens
    max_seq_len: ${max_seq_len}
  drop_last: true
  num_workers: 0
  prefetch_factor: null
  persistent_workers: false
  pin_memory: false

scheduler:
  name: cosine_with_warmup
  t_warmup: 3ba
  alpha_f: 0.1
optimizer:
  name: decoupled_adamw
  lr: 3e-3
  betas: [0.8, 0.9]
  eps: 1.0e-6

max_duration: 20ba
global_train_batch_size: 4
device_train_microbatch_size: 2
precision: fp32
