model:
  source: "/tmp/tmpwixxe5h3/job/base"
  init: pretrained
  tokenizer: null
  pad_token: null
  added_tokens: null
  config: {"attention_probs_dropout_prob":0.1,"hidden_dropout_prob":0.1}
  extrapolate: false
  channels: null
  lora: null
  trainable_tokens: null
  freeze: null
  verify_base: true
data:
  train: "/tmp/tmpwixxe5h3/job/rows.jsonl"
  eval: null
  train_rows: null
  eval_rows: null
  train_samples: null
  eval_samples: null
  held_out: 0
  format: detect
  encoding: null
  text_unit: file
  id_type: int64
  skip_bad_rows: false
  cache: "/tmp/tmpwixxe5h3/job/cache"
  version: 2
  columns:
    prompt: null
    response: null
    text: null
    messages: null
    ids: null
  template:
    prompt: null
    response: null
    text: null
    row: null
  ignore: null
  pair_format: detect
  alpaca: detect
  chat_template: null
  chat_fallback: null
  chat_prelude: null
  chat_date: "2026-12-31"
  pair_tokens: continued
  chat_turns: traced
  special_tokens: once
  special_text: tokens
  bos: detect
  eos: detect
  targets:
    prompts: none
    responses: all
    never: null
  max_length: 150
  long_samples: detect
  cut_end: none
  drop_empty: false
  join_rows: null
  window_overlap: 0
  mask_rate: 0.15
  mask_id: null
  special_ids: null
  shuffle: true
  drop_last: false
train:
  duration: 2ba
  batch: 2
  epoch_updates: null
  epoch_multiple: 1
  loss_group: null
  microbatch_tokens: 64
  precision: fp32
  master_dtype: fp32
  gradient_dtype: fp32
  deterministic: true
  clip_norm: 1
  seed: 17
  device: cpu
  stall_timeout: 300
  from: null
optimizer:
  name: adamw
  lr: 0.01
  betas: [0.9, 0.999]
  eps: 1.0e-08
  weight_decay: 0
  decay: matrices
  state_dtype: fp32
schedule:
  name: constant
  warmup: 0ba
  least_warmup: 0
  warmup_shape: linear
  warmup_start: 0
  length: 1dur
  final: 0
  cycles: 0.5
  power: 1
  timescale: 0ba
  cooldown: 0ba
  cooldown_shape: linear
  cooldown_final: 0
  lag: 0
  lag_rate: null
  decay_lead: 0
  clock: updates
  rounding: up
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
  batch: 1
  drop_last: false
  max_batches: null
metrics:
  speed_window: null
  memory: false
  time_left: false
  print_every: null
checkpoint:
  every: 30min
  keep: 1
  keep_best: false
  background: false
  folder: null
export:
  dtype: bf16
  lora: merged
  weights: best
output: "/tmp/tmpwixxe5h3/job/out"
