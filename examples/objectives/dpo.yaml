# Prefers the answer that fits the question.
model: {source: HuggingFaceTB/SmolLM2-135M-Instruct}
objective: {name: dpo}
data: {train: pairs-train.jsonl, eval: pairs-eval.jsonl}
train: {duration: 1ep, batch: 10}
optimizer: {lr: 2.0e-5}
output: ../../runs/dpo
