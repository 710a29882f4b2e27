# Llama 3 70B on one node of 8 GPUs, fully sharded, with the optimizer on the host.
#   trireme plan examples/cluster/llama-3-70b.yaml --ranks 8 --device a100-80gb --host-memory 1TB
model:
  source: ./models/llama-3-70b  # only the shape, for planning; to train, name meta-llama/Meta-Llama-3-70B
data: {train: train.jsonl, max_length: 4096}
train: {device: cuda, batch: 32}
optimizer: {state_dtype: bf16}  # in fp32, the state does not fit the host
parallel: {zero: 3, offload: optimizer}
output: ../../runs/llama-3-70b
