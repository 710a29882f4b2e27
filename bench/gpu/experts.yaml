# Qwen3-30B-A3B with 8 of its 48 blocks, so that it fits one GPU, for `scripts/gpu-check bench-experts`. For the whole
# model on eight, add model.config.num_hidden_layers=48 parallel.expert=8 --ranks 8.
model:
  init: random
  config: {model_type: qwen3_moe, vocab_size: 151936, hidden_size: 2048, num_hidden_layers: 8, num_attention_heads: 32,
           num_key_value_heads: 4, head_dim: 128, num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 768,
           norm_topk_prob: true, output_router_logits: true, rope_theta: 1000000, torch_dtype: bfloat16}
data: {train: rows.jsonl, max_length: 1024}
train: {duration: 6ba, batch: 524288tok, precision: bf16, master_dtype: bf16, gradient_dtype: bf16, deterministic: false}
optimizer: {lr: 1.0e-5, state_dtype: bf16}
schedule: {name: constant, warmup: 0ba}
checkpoint: {every: null, background: false}
output: run
