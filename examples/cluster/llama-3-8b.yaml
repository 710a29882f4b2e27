# Llama 3 8B on 2 nodes of 8 GPUs: a tensor group on each node, and a pipeline between the two.
#   trireme plan examples/cluster/llama-3-8b.yaml --ranks 16 --device h100
model:
  source: ./models/llama-3-8b  # only the shape, for planning; to train, name meta-llama/Meta-Llama-3-8B
data: {train: train.jsonl, max_length: 8192}
train: {device: cuda, batch: 64}
parallel: {tensor: 8, pipeline: 2}
output: ../../runs/llama-3-8b
