# Tells which operation a word problem needs.
model: {source: sentence-transformers/all-MiniLM-L6-v2}
objective: {name: classification}
data: {train: problems-train.jsonl, eval: problems-eval.jsonl}
train: {duration: 4ep, batch: 8}
eval: {first: true}
output: ../../runs/classification
