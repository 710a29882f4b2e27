"""Writes tests/golden/objectives: tiny jobs for each objective, and what TRL or Transformers' Trainer makes of them.

The trainers run plain SGD in fp32, so that a weight's change is the sum of its gradients. With names, it writes only
those jobs.
"""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
import trl
from datasets import Dataset
from make_model_goldens import randomise
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from sklearn.metrics import accuracy_score, f1_score, mean_absolute_error

GOLDEN = Path(__file__).resolve().parent.parent / "tests/golden/objectives"
UPDATES, BATCH, RATE = 3, 4, 0.05
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}"
    "{{ eos_token if m.role == 'assistant' else '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)
WORDS = ["the", "a", "cat", "dog", "sees", "is", "in", "and", "red", "old", "river", "12", "7"]
CLASSES = ["bad", "fair", "good"]

Row = dict[str, Any]
SMALL = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2}
DECODER = {**SMALL, "model_type": "llama", "vocab_size": 500, "head_dim": 8, "tie_word_embeddings": True}
DECODER |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "max_position_embeddings": 256}
ENCODER = {**SMALL, "hidden_size": 16, "vocab_size": 500, "max_position_embeddings": 96, "pad_token_id": 0}
STILL = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0, "layer_norm_eps": 0.01}
NAMED = {"id2label": dict(enumerate(CLASSES))}
MODELS: dict[str, dict[str, Any]] = {
    "decoder": DECODER,
    "scorer": {**DECODER, "num_labels": 1},
    "llama": {**DECODER, **NAMED},
    "bert": {**ENCODER, **STILL, **NAMED, "model_type": "bert"},
    "roberta": {**ENCODER, **STILL, **NAMED, "model_type": "roberta", "problem_type": "multi_label_classification"},
    "modernbert": {**ENCODER, "model_type": "modernbert", "num_labels": 1, "classifier_pooling": "mean"}
    | {"norm_eps": 0.01, "bos_token_id": 2, "eos_token_id": 3, "cls_token_id": 2, "sep_token_id": 3},
}
# Each job's model, rows and objective. One whose name ends in "lora" trains an adapter.
JOBS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "dpo_sigmoid": ("decoder", "texts", {"name": "dpo"}),
    "dpo_ipo": ("decoder", "chats", {"name": "dpo", "loss": "ipo", "beta": 0.5}),
    "dpo_lora": ("decoder", "whole_chats", {"name": "dpo", "beta": 0.3}),
    "reward": ("scorer", "margins", {"name": "reward"}),
    "reward_lora": ("scorer", "chats", {"name": "reward"}),
    "classes_llama": ("llama", "names", {"name": "classification"}),
    "classes_bert": ("bert", "names", {"name": "classification"}),
    "classes_bert_lora": ("bert", "names", {"name": "classification"}),
    "classes_roberta": ("roberta", "lists", {"name": "classification"}),
    "classes_modernbert": ("modernbert", "numbers", {"name": "classification"}),
}


def make_rows(kind: str) -> list[Row]:
    draw = random.Random(kind)

    def text() -> str:
        return " ".join(draw.choices(WORDS, k=draw.randint(1, 5)))

    def said(role: str) -> list[Row]:
        return [{"role": role, "content": text()}]

    def row() -> Row:
        if kind in ("texts", "margins"):
            margin = {"margin": draw.randint(0, 4) / 4} if kind == "margins" else {}
            return {"prompt": text() + "?", "chosen": " " + text(), "rejected": " " + text(), **margin}
        if kind == "chats":
            return {"prompt": said("user"), "chosen": said("assistant"), "rejected": said("assistant")}
        if kind == "whole_chats":
            start = said("user") + said("assistant") + said("user")
            return {"chosen": start + said("assistant"), "rejected": start + said("assistant")}
        labels = {"names": draw.choice(CLASSES), "lists": draw.sample(CLASSES, draw.randint(1, 2))}
        return {"text": text(), "label": labels.get(kind, round(draw.uniform(-1, 2), 2))}

    return [row() for _ in range(2 * BATCH)]


def tokenizer_name(model: str) -> str:
    return "byte_fallback" if MODELS[model]["model_type"] == "llama" else "word_piece"


def load_tokenizer(model: str) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(GOLDEN.parent / "tokenizers" / tokenizer_name(model))
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(0)
    tokenizer.chat_template = TEMPLATE
    return tokenizer


def auto_class(model: str) -> Any:
    return transformers.AutoModelForCausalLM if model == "decoder" else transformers.AutoModelForSequenceClassification


def write_model(name: str) -> None:
    torch.manual_seed(17)
    model = auto_class(name).from_config(transformers.AutoConfig.for_model(**MODELS[name]))
    randomise(model, 0.3)
    model.to(torch.bfloat16).save_pretrained(GOLDEN / name)
    (GOLDEN / name / "generation_config.json").unlink(missing_ok=True)


def load(name: str) -> Any:
    return auto_class(name).from_pretrained(GOLDEN / name, dtype=torch.float32, attn_implementation="eager")


def targets_of(base: str) -> list[str]:
    return ["query", "value"] if base == "bert" else ["down_proj", "q_proj", "v_proj"]


def write_adapter(folder: Path, base: str) -> None:
    torch.manual_seed(17)
    targets = targets_of(base)
    task = "CAUSAL_LM" if base == "decoder" else "SEQ_CLS"
    model = get_peft_model(load(base), LoraConfig(r=2, lora_alpha=4, target_modules=targets, task_type=task))
    randomise(model, 0.2)
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    config = json.loads((folder / "adapter_config.json").read_text())
    config |= {"base_model_name_or_path": f"../{base}", "target_modules": targets}
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=2) + "\n")


def arguments(scratch: str, **more: Any) -> dict[str, Any]:
    plain = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "train_sampling_strategy": "sequential"}
    sgd = {"optim": "sgd", "learning_rate": RATE, "lr_scheduler_type": "constant", "max_grad_norm": 1e9}
    sizes = {"per_device_train_batch_size": BATCH, "per_device_eval_batch_size": BATCH, "max_steps": UPDATES}
    quiet = {"output_dir": scratch, "save_strategy": "no", "logging_steps": 1, "disable_tqdm": True}
    return plain | sgd | sizes | quiet | more


def class_metrics(prediction: Any) -> dict[str, float]:
    logits, labels = prediction
    if logits.shape[1] == 1:
        return {"mean_absolute_error": mean_absolute_error(labels, logits)}
    predicted = logits > 0 if labels.ndim == 2 else logits.argmax(axis=1)
    return {"accuracy": accuracy_score(labels, predicted), "f1": f1_score(labels, predicted, average="macro")}


def make_trainer(name: str, model: Any, scratch: str) -> Any:
    base, kind, objective = JOBS[name]
    tokenizer, rows = load_tokenizer(base), make_rows(kind)
    if objective["name"] == "classification":

        def number(label: Any) -> Any:
            if isinstance(label, list):
                return [float(each in label) for each in CLASSES]
            return CLASSES.index(label) if isinstance(label, str) else label

        samples = [{"input_ids": tokenizer(row["text"]).input_ids, "label": number(row["label"])} for row in rows]
        options = transformers.TrainingArguments(**arguments(scratch))
        collator = transformers.DataCollatorWithPadding(tokenizer)
        return transformers.Trainer(model, options, collator, samples, samples, compute_metrics=class_metrics)
    data = Dataset.from_list(rows)
    parts = {"model": model, "train_dataset": data, "eval_dataset": data, "processing_class": tokenizer}
    if objective["name"] == "reward":
        return trl.RewardTrainer(args=trl.RewardConfig(**arguments(scratch)), **parts)
    loss = {"loss_type": objective.get("loss", "sigmoid"), "beta": objective.get("beta", 0.1)}
    reference = None if name.endswith("lora") else load(base)
    return trl.DPOTrainer(args=trl.DPOConfig(**arguments(scratch, **loss)), ref_model=reference, **parts)


def saved(model: Any) -> dict[str, torch.Tensor]:
    with tempfile.TemporaryDirectory() as scratch:
        model.save_pretrained(scratch)
        return {name: tensor.clone() for name, tensor in load_file(next(Path(scratch).glob("*.safetensors"))).items()}


def in_our_words(log: dict[str, Any]) -> dict[str, float]:
    ours = {"rewards/chosen": "reward_chosen", "rewards/rejected": "reward_rejected", "rewards/margins": "margin"}
    ours |= {"rewards/accuracies": "accuracy"}
    ours |= {key: key for key in ("loss", "grad_norm", "accuracy", "margin", "f1", "mean_absolute_error", "kl")}
    return {ours[name]: value for key, value in log.items() if (name := key.removeprefix("eval_")) in ours}


def write_job(name: str) -> None:
    base, kind, objective = JOBS[name]
    folder = GOLDEN / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (GOLDEN / f"{kind}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in make_rows(kind)))
    model = load(base)
    if adapts := name.endswith("lora"):
        write_adapter(folder, base)
        model = PeftModel.from_pretrained(model, folder, is_trainable=True)
    before = saved(model)
    with tempfile.TemporaryDirectory() as scratch:
        trainer = make_trainer(name, model, scratch)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        steps = [in_our_words(log) for log in trainer.state.log_history if "loss" in log]
        expected = {"steps": steps, "eval": in_our_words(trainer.evaluate())}
    save_file({name: after - before[name] for name, after in saved(model).items()}, folder / "changes.safetensors")
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    job: dict[str, Any] = {
        "model": {"source": "." if adapts else f"../{base}", "tokenizer": f"../../tokenizers/{tokenizer_name(base)}"},
        "objective": objective,
        "data": {"train": f"../{kind}.jsonl", "eval": f"../{kind}.jsonl", "shuffle": False}
        | ({"chat_template": "../chat.jinja"} if "chats" in kind else {}),
        "train": {"duration": f"{UPDATES}ba", "batch": BATCH, "precision": "fp32", "clip_norm": 1e9},
        # AdamW with no memory and an epsilon that dwarfs every gradient is SGD.
        "optimizer": {"lr": RATE * 1e6, "eps": 1e6, "betas": [0, 0], "weight_decay": 0},
        "schedule": {"name": "constant", "warmup": "0ba"},
        "export": {"dtype": "fp32"},
    }
    if adapts:
        job["model"]["lora"] = {"rank": 2, "alpha": 4, "targets": targets_of(base)}
        job["model"] |= {"freeze": ["pooler"]} if base == "bert" else {}  # which PEFT takes for part of the base
    (folder / "job.json").write_text(json.dumps(job, indent=1) + "\n")


def write_grpo(name: str, beta: float) -> None:
    """One update on fixed completions, with a reference whose weights are nine tenths of the policy's."""
    draw = random.Random(17)
    rewards = [[0.0, 1.0, 1.0], [0.5, 0.5, 0.5], [2.0, -1.0, 0.25]]
    prompts = [[draw.randrange(3, 500) for _ in range(length)] for length in (5, 1, 9)]
    groups = [[[draw.randrange(3, 500) for _ in range(draw.randint(1, 12))] for _ in group] for group in rewards]
    reward_of = {tuple(ids): r for g, rs in zip(groups, rewards, strict=True) for ids, r in zip(g, rs, strict=True)}

    def rollout(asked: list[str], _trainer: Any) -> dict[str, Any]:
        numbers = [int(text) for text in asked]
        completions = [groups[number][i % 3] for i, number in enumerate(numbers)]
        return {"prompt_ids": [prompts[n] for n in numbers], "completion_ids": completions, "logprobs": None}

    def reward(completion_ids: list[list[int]], **_: Any) -> list[float]:
        return [reward_of[tuple(ids)] for ids in completion_ids]

    model = load("decoder")
    before = saved(model)
    with tempfile.TemporaryDirectory() as scratch:
        more = {"per_device_train_batch_size": 9, "num_generations": 3, "max_steps": 1, "learning_rate": 1.0}
        trainer = trl.GRPOTrainer(
            model,
            reward,
            trl.GRPOConfig(**arguments(scratch, **more, beta=beta)),
            Dataset.from_list([{"prompt": str(number)} for number in range(3)]),
            processing_class=load_tokenizer("decoder"),
            rollout_func=rollout,
        )
        for parameter in trainer.ref_model.parameters() if beta else []:
            parameter.data = 0.9 * parameter.data.float()
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    (folder := GOLDEN / name).mkdir(exist_ok=True)
    save_file({name: before[name] - after for name, after in saved(model).items()}, folder / "gradients.safetensors")
    completions = [
        {"prompt": p, "ids": ids, "reward": reward_of[tuple(ids)]}
        for p, g in zip(prompts, groups, strict=True)
        for ids in g
    ]
    expected = {"beta": beta, **in_our_words(trainer.state.log_history[0]), "completions": completions}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def main() -> None:
    torch.set_num_threads(1)
    GOLDEN.mkdir(exist_ok=True)
    (GOLDEN / "chat.jinja").write_text(TEMPLATE)
    for name in MODELS:
        write_model(name)
    for name in sys.argv[1:] or [*JOBS, "grpo", "grpo_kl"]:
        if name in JOBS:
            write_job(name)
        else:
            write_grpo(name, 0.3 if name == "grpo_kl" else 0.0)


if __name__ == "__main__":
    main()
