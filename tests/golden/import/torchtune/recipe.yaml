# A tiny job for torchtune's single-device recipes. expected.json has the overrides of each variant.
root: .
output_dir: out

model:
  _component_: torchtune.models.llama3_2.llama3_2
  vocab_size: 450
  num_layers: 2
  num_heads: 4
  num_kv_heads: 2
  embed_dim: 16
  intermediate_dim: 24
  max_seq_len: 1024
  rope_base: 2000  # not the checkpoint's, which torchtune does not read

tokenizer:
  _component_: torchtune.models.llama3.llama3_tokenizer
  path: ${root}/model/tokenizer.model
  max_seq_len: null

checkpointer:
  _component_: torchtune.training.FullModelHFCheckpointer
  checkpoint_dir: ${root}/model
  checkpoint_files: [model.safetensors]
  recipe_checkpoint: null
  output_dir: ${output_dir}
  model_type: LLAMA3_2
resume_from_checkpoint: False

dataset:
  _component_: torchtune.datasets.alpaca_dataset
  source: json
  data_files: ${root}/rows.jsonl
seed: 3
shuffle: False

optimizer:
  _component_: torch.optim.AdamW
  lr: 1e-2
loss:
  _component_: torchtune.modules.loss.CEWithChunkedOutputLoss

epochs: 4
batch_size: 2
gradient_accumulation_steps: 2
max_steps_per_epoch: 5
clip_grad_norm: 0.5
optimizer_in_bwd: False
compile: False

device: cpu
dtype: fp32
enable_activation_checkpointing: False

metric_logger:
  _component_: torchtune.training.metric_logging.DiskLogger
  log_dir: ${output_dir}/logs
log_every_n_steps: 1
