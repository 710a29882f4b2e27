# Qwen3.5's blocks at about 2B parameters, with random weights, for `scripts/gpu-check bench-gated-delta`.
model:
  init: random
  config: {model_type: qwen3_5_text, vocab_size: 248320, hidden_size: 2048, intermediate_size: 6144, num_hidden_layers: 24,
           num_attention_heads: 8, num_key_value_heads: 2, head_dim: 256, linear_num_key_heads: 16,
           linear_num_value_heads: 16, tie_word_embeddings: true, torch_dtype: bfloat16}
data: {train: rows.jsonl, max_length: 1024}
train: {duration: 6ba, batch: 524288tok, precision: bf16, master_dtype: bf16, gradient_dtype: bf16, deterministic: false}
optimizer: {lr: 1.0e-5, state_dtype: bf16}
schedule: {name: constant, warmup: 0ba}
checkpoint: {every: null, background: false}
output: run
