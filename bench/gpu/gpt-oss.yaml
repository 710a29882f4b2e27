# gpt-oss-20b with 6 of its 24 blocks, so that it fits one GPU, for `scripts/gpu-check bench-gpt-oss`.
model:
  init: random
  config: {model_type: gpt_oss, vocab_size: 201088, hidden_size: 2880, intermediate_size: 2880, num_hidden_layers: 6,
           num_attention_heads: 64, num_key_value_heads: 8, head_dim: 64, num_local_experts: 32, num_experts_per_tok: 4,
           torch_dtype: bfloat16}
data: {train: rows.jsonl, max_length: 1024}
train: {duration: 6ba, batch: 524288tok, precision: bf16, master_dtype: bf16, gradient_dtype: bf16, deterministic: false}
optimizer: {lr: 1.0e-5, state_dtype: bf16}
schedule: {name: constant, warmup: 0ba}
checkpoint: {every: null, background: false}
output: run
