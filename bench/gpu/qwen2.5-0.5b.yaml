# The shape of Qwen2.5 0.5B, with random weights, for `scripts/gpu-check bench-0.5b`, which makes the rows.
model:
  init: random
  config: {model_type: qwen2, vocab_size: 151936, hidden_size: 896, intermediate_size: 4864, num_hidden_layers: 24,
           num_attention_heads: 14, num_key_value_heads: 2, tie_word_embeddings: true, rope_theta: 1000000,
           max_position_embeddings: 32768, torch_dtype: bfloat16}
data: {train: rows.jsonl, max_length: 1024}
train: {duration: 8ba, batch: 524288tok, precision: bf16, master_dtype: bf16, gradient_dtype: bf16, deterministic: false}
optimizer: {lr: 1.0e-5, state_dtype: bf16}
schedule: {name: constant, warmup: 0ba}
checkpoint: {every: null, background: false}
output: run
