variables:
  here: .
  models: ../../models
  length: 48

max_seq_len: ${variables.length}
model:
  name: hf_causal_lm
  pretrained_model_name_or_path: ${variables.models}/llama3_1
tokenizer:
  name: ${variables.here}/tokenizer

train_loader: &loader
  name: finetuning
  dataset: &dataset
    hf_name: json
    hf_kwargs:
      data_dir: ${variables.here}/pairs
    split: train
    max_seq_len: ${variables.length}
    decoder_only_format: true
    shuffle: false
  drop_last: true
  num_workers: 0
  prefetch_factor: null
  persistent_workers: false
  pin_memory: false
eval_loader:
  <<: *loader
  dataset:
    <<: *dataset
    split: test

scheduler:
  name: linear_decay_with_warmup
  t_warmup: 4ba
optimizer:
  name: decoupled_adamw
  lr: 3e-3
  weight_decay: 2.0e-3
algorithms:
  gradient_clipping:
    clipping_type: norm
    clipping_threshold: 0.8

max_duration: 20ba
eval_interval: 8ba
eval_first: true
global_train_batch_size: 4
device_train_microbatch_size: 3
device_eval_batch_size: 2
precision: fp32
fsdp_config:
  sharding_strategy: FULL_SHARD
  activation_checkpointing: true
callbacks:
  speed_monitor:
    window_size: 2
  lr_monitor: {}
