# milabench run --config examples/milabench/benchmarks.yaml --base FOLDER; see docs/migrating.md.
_trireme:
  inherits: _defaults
  definition: .
  install_variant: unpinned
  max_duration: 1200
  enabled: true
  weight: 1.0
  voir:
    options:
      stop: 30

# Needs no download, and no GPU.
trireme-tiny:
  inherits: _trireme
  plan: {method: njobs, n: 1}
  argv:
    "{milabench_code}/../quickstart/offline.yaml": true

# Llama 3.1 8B on Alpaca's rows: with LoRA on each GPU by itself, and then in full on all of them together.
trireme-lora-single:
  inherits: _trireme
  plan: {method: per_gpu}
  argv:
    "{milabench_code}/llama-3.1-8b.yaml": true
    "model.lora.targets=[q_proj,v_proj]": true
    optimizer.lr=3e-4: true

trireme-full-gpus:
  inherits: _trireme
  plan: {method: njobs, n: 1}
  argv:
    "{milabench_code}/llama-3.1-8b.yaml": true
