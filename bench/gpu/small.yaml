# The job of `scripts/gpu-check training ranks`, which makes the rows. A CPU trains it in seconds.
model:
  init: random
  config: {model_type: qwen2, vocab_size: 2048, hidden_size: 256, intermediate_size: 704, num_hidden_layers: 4,
           num_attention_heads: 4, num_key_value_heads: 2, max_position_embeddings: 1024}
data: {train: rows.jsonl, max_length: 1024}
train: {duration: 10ba, batch: 16, microbatch_tokens: 1024, precision: bf16}
optimizer: {lr: 1.0e-3}
schedule: {name: constant}
checkpoint: {every: null}
output: run
