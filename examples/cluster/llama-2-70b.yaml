# Llama 2 70B on 4 nodes of 8 A100s, fully sharded, with weights and optimizer state on the hosts.
#   trireme plan examples/cluster/llama-2-70b.yaml --ranks 32 --device a100-80gb --host-memory 1.1TB
model:
  source: ./models/llama-2-70b  # only the shape, for planning; to train, name meta-llama/Llama-2-70b-hf
data: {train: train.jsonl, max_length: 4096}
train: {device: cuda, batch: 128}
parallel: {zero: 3, offload: all}
output: ../../runs/llama-2-70b
