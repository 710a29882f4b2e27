# Llama 3.1 8B, fully sharded on one node of 8 GPUs.
#   trireme plan examples/cluster/llama-3.1-8b.yaml --ranks 8 --device h100
model:
  source: ./models/llama-3.1-8b  # only the shape, for planning; to train, name meta-llama/Llama-3.1-8B
data: {train: train.jsonl, max_length: 8192}
train: {device: cuda, batch: 32}
parallel: {zero: 3}
output: ../../runs/llama-3.1-8b
