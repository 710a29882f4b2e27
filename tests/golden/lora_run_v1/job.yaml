# Each of these meets a default that has changed since Trireme 0.1.0, which also ignored this rope_theta.
model: {source: base, lora: {rank: 2, targets: [v_proj]}, config: {rope_theta: 5.0}}
data:
  train: rows.jsonl
  eval: rows.jsonl
  chat_template: "{% for m in messages %}{{ m.role[0] }}: {{ m.content }}<s>{% endfor %}{{ 'a:' if add_generation_prompt }}"
train: {duration: 2ba, precision: fp32, device: cpu}
schedule: {name: constant}
checkpoint: {keep: 1, keep_best: true}
output: out
