# The shape of Qwen2.5 7B, with random weights, for `scripts/gpu-check bench-7b`, which makes the rows.
model:
  init: random
  config: {model_type: qwen2, vocab_size: 152064, hidden_size: 3584, intermediate_size: 18944, num_hidden_layers: 28,
           num_attention_heads: 28, num_key_value_heads: 4, tie_word_embeddings: false, rope_theta: 1000000,
           max_position_embeddings: 32768, torch_dtype: bfloat16}
data: {train: rows.jsonl, max_length: 1024}
train: {duration: 4ba, batch: 524288tok, precision: bf16, master_dtype: bf16, gradient_dtype: bf16, deterministic: false}
optimizer: {lr: 1.0e-5, state_dtype: bf16}
schedule: {name: constant, warmup: 0ba}
checkpoint: {every: null, background: false}
output: run
