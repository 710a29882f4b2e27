# The job of benchmarks.yaml, whose benchfile.py gives it an output.
# The model is gated: accept its terms on huggingface.co, and set HF_TOKEN.
model:
  source: meta-llama/Llama-3.1-8B
data:
  train: hf://datasets/tatsu-lab/alpaca/data/train-*.parquet
  columns: {text: text}
train:
  batch: 64/rank
  precision: bf16
checkpoint:
  every: null
