# Gemma 4 E2B's kinds of block, with random weights, for `scripts/gpu-check bench-gemma4`.
model:
  init: random
  config: {model_type: gemma4_text, vocab_size: 262144, hidden_size: 1536, intermediate_size: 6144, num_hidden_layers: 18,
           num_attention_heads: 8, num_key_value_heads: 1, head_dim: 256, global_head_dim: 512, num_kv_shared_layers: 6,
           use_double_wide_mlp: true, hidden_size_per_layer_input: 256, final_logit_softcapping: 30, torch_dtype: bfloat16}
data: {train: rows.jsonl, max_length: 1024}
train: {duration: 6ba, batch: 524288tok, precision: bf16, master_dtype: bf16, gradient_dtype: bf16, deterministic: false}
optimizer: {lr: 1.0e-5, state_dtype: bf16}
schedule: {name: constant, warmup: 0ba}
checkpoint: {every: null, background: false}
output: run
