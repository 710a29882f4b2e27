# Scores how well an answer fits its question.
model: {source: sentence-transformers/all-MiniLM-L6-v2}
objective: {name: reward}
data: {train: pairs-train.jsonl, eval: pairs-eval.jsonl}
train: {duration: 3ep, batch: 10}
eval: {first: true}
output: ../../runs/reward
