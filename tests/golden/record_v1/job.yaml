# Its rows meet each rule that data.version 2 changed.
model: {source: tiny, init: random, tokenizer: tokenizer}
data:
  train:
    rows: rows
    log: log.txt
    bare: bare.jsonl
    inputs: inputs.jsonl
  eval: rows/test.jsonl
  chat_template: chat.jinja
train: {duration: 2ba, batch: 8, precision: fp32, device: cpu}
optimizer: {name: lion, state_dtype: bf16, lr: 0.001}
schedule: {name: constant, warmup: 1ba}
output: out
