model:
  source: base
  lora: {rank: 2, dropout: 0.2}
  config: {attn_pdrop: 0.1, embd_pdrop: 0.1, resid_pdrop: 0.1}
data: {train: rows.jsonl}
train: {duration: 2ba, batch: 2, precision: fp32, device: cpu}
optimizer: {lr: 0.05}
schedule: {name: constant}
checkpoint: {keep: 1}
output: out
