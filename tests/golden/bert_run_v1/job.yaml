model: {source: base, config: {hidden_dropout_prob: 0.1, attention_probs_dropout_prob: 0.1}}
data: {train: rows.jsonl}
train: {duration: 2ba, batch: 2, precision: fp32, device: cpu}
optimizer: {lr: 0.01}
schedule: {name: constant}
checkpoint: {keep: 1}
output: out
