model:
  source: "/tmp/tmpzemy_3jf/job/tiny"
  init: random
  tokenizer: "/tmp/tmpzemy_3jf/job/tokenizer"
  pad_token: null
  added_tokens: null
  config: null
  extrapolate: false
  channels: null
  lora: null
  freeze: null
data:
  train: {"rows": "/tmp/tmpzemy_3jf/job/rows", "log": "/tmp/tmpzemy_3jf/job/log.txt", "bare": "/tmp/tmpzemy_3jf/job/bare.jsonl", "inputs": "/tmp/tmpzemy_3jf/job/inputs.jsonl"}
  eval: "/tmp/tmpzemy_3jf/job/rows/test.jsonl"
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
  cache: "/tmp/tmpzemy_3jf/job/cache"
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
  alpaca: detect
  chat_template: "/tmp/tmpzemy_3jf/job/chat.jinja"
  chat_fallback: null
  chat_prelude: null
  chat_date: "2026-12-31"
  pair_tokens: apart
  chat_turns: traced
  special_tokens: once
  special_text: tokens
  bos: detect
  eos: detect
  targets:
    prompts: none
    responses: all
    never: null
  max_length: 128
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
  batch: 8
  epoch_updates: null
  epoch_multiple: 1
  loss_group: null
  microbatch_tokens: 768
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
  name: lion
  lr: 0.001
  betas: [0.9, 0.99]
  eps: 1.0e-08
  weight_decay: 0
  decay: matrices
  state_dtype: bf16
schedule:
  name: constant
  warmup: 1ba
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
  keep: 2
  keep_best: false
  background: false
  folder: null
export:
  dtype: fp32
  lora: merged
output: "/tmp/tmpzemy_3jf/job/out"
