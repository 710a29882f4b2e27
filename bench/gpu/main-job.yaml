# The job of `scripts/gpu-check main-job resume`, which makes the model and the rows. A batch has all the rows.
model: {source: model}
data: {train: rows.jsonl, max_length: model, shuffle: false}
train: {duration: 4ba, precision: bf16, clip_norm: 1}
optimizer: {lr: 1.0e-5, betas: [0.9, 0.999], eps: 1.0e-8, weight_decay: 0}
schedule: {name: constant, warmup: 0ba}
checkpoint: {every: null}
export: {dtype: fp32}
output: run
