# Learns to answer a sum in few words, from rewards alone: a reply gets 1 if its last number is the row's answer.
model: {source: HuggingFaceTB/SmolLM2-135M-Instruct}
objective: {name: grpo, reward: final_number, max_tokens: 24}
data: {train: sums-train.jsonl, eval: sums-eval.jsonl}
train: {duration: 12ba, batch: 8}
optimizer: {lr: 2.0e-5}
schedule: {name: constant}
eval: {first: true}
output: ../../runs/grpo
