"""Checks that what a run ships is what it trained, on tiny models of every family.

  scripts/with-oracle tools/check_exports.py [WORD ...]

Each case trains in Trireme and exports in fp32. Transformers or PEFT then loads the export in the plain way, and must
give the loss in status.json. So must Trireme. A model that learnt conversations must also stop at the turn's end.
With words, only the cases whose names hold one of them run.
"""

import json
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import peer
import torch
import transformers
from golden_configs import WRAPPERS
from make_quantization_goldens import load as load_in_nf4
from make_quantization_goldens import nf4
from peft import AutoPeftModel, AutoPeftModelForCausalLM, LoraConfig, PeftModel, get_peft_model
from runs import PROGRAM, ROOT, json_lines, output_of
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

LIMIT = 1e-4  # absolute, on the loss
Keys = dict[str, Any]

VOCABULARY = 642
SHAPE = {"vocab_size": VOCABULARY, "initializer_range": 0.3, "bos_token_id": 0, "eos_token_id": 0}
DECODER = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 256,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
}
ENCODER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
GEMMA = {**DECODER, "sliding_window": 16, "query_pre_attn_scalar": 8, "pad_token_id": 1}
GEMMA3 = {**GEMMA, "model_type": "gemma3_text", "sliding_window_pattern": 2, "rope_parameters": None}
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 16.0, "original_max_position_embeddings": 16}
MINISTRAL3 = {**DECODER, "model_type": "ministral3", "rope_parameters": {**YARN, "llama_4_scaling_beta": 0.5}}
MROPE = {"rope_type": "default", "rope_theta": 500.0, "mrope_section": [2, 1, 1]}
QWEN3_VL = {**DECODER, "model_type": "qwen3_vl_text", "rope_parameters": MROPE}
FACTORS = {"short_factor": [1.0, 1.5], "long_factor": [2.0, 5.0], "partial_rotary_factor": 0.5}
LONGROPE = {"original_max_position_embeddings": 16, "rope_parameters": {"rope_type": "longrope", **FACTORS}}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
DELTA = {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
QWEN3_5 = {**DECODER, **DELTA, "model_type": "qwen3_5_text", "layer_types": ["linear_attention", "full_attention"]}
QWEN3_5_MOE = {
    **QWEN3_5,
    **EXPERTS,
    "model_type": "qwen3_5_moe_text",
    "num_experts": 4,
    "shared_expert_intermediate_size": 16,
}
GEMMA4 = {
    **{key: value for key, value in DECODER.items() if key != "rope_parameters"},
    "model_type": "gemma4_text",
    "initializer_range": 0.1,
    "pad_token_id": 1,
    "sliding_window": 16,
    "global_head_dim": 16,
    "layer_types": ["sliding_attention", "full_attention"],
    "hidden_size_per_layer_input": 0,
}
GEMMA4_E = {
    **GEMMA4,
    "layer_types": ["full_attention", "full_attention"],
    "num_kv_shared_layers": 1,
    "hidden_size_per_layer_input": 8,
    "vocab_size_per_layer_input": VOCABULARY + 8,
}
GEMMA4_MOE = {**GEMMA4, "enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 16}
WRAPPED = {
    "wrapped_gemma3": GEMMA3,
    "wrapped_mistral3": MINISTRAL3,
    "wrapped_qwen3_vl": QWEN3_VL,
    "wrapped_qwen3_5_moe": QWEN3_5_MOE,
    "wrapped_gemma4": GEMMA4,
}
BASES: dict[str, Keys] = {
    "llama": {**DECODER, "model_type": "llama", "tie_word_embeddings": False, "attention_bias": True},
    "llama_tied": {**DECODER, "model_type": "llama", "tie_word_embeddings": True},
    "mistral": {**DECODER, "model_type": "mistral", "sliding_window": 16},
    "qwen2": {**DECODER, "model_type": "qwen2", "tie_word_embeddings": True},
    "qwen3": {**DECODER, "model_type": "qwen3"},
    "gpt2": {"model_type": "gpt2", "n_embd": 32, "n_head": 4, "n_layer": 2, "n_positions": 256},
    "mpt": {"model_type": "mpt", "d_model": 32, "n_heads": 4, "n_layers": 2, "max_seq_len": 256},
    "bert": {**ENCODER, "model_type": "bert"},
    "bert_untied": {**ENCODER, "model_type": "bert", "tie_word_embeddings": False},
    "roberta": {**ENCODER, "model_type": "roberta"},
    "xlm_roberta": {**ENCODER, "model_type": "xlm-roberta"},
    "modernbert": {**ENCODER, "model_type": "modernbert", "local_attention": 8, "pad_token_id": 1},
    "gemma2": {**GEMMA, "model_type": "gemma2", "attn_logit_softcapping": 5.0},
    "gemma3": GEMMA3,
    "smollm3": {**DECODER, "model_type": "smollm3", "no_rope_layers": [0, 1], "pad_token_id": None},
    "phi3": {**DECODER, "model_type": "phi3", "pad_token_id": None, **LONGROPE},
    "ministral3": MINISTRAL3,
    "qwen3_5": QWEN3_5,
    "qwen3_5_moe": QWEN3_5_MOE,
    "qwen3_moe": {**DECODER, **EXPERTS, "model_type": "qwen3_moe", "num_experts": 4},
    "mixtral": {**DECODER, "model_type": "mixtral", "num_local_experts": 4},
    "gpt_oss": {**DECODER, "model_type": "gpt_oss", "num_local_experts": 4, "num_experts_per_tok": 2},
    "gemma4_e": GEMMA4_E,
    "gemma4_moe": GEMMA4_MOE,
} | {
    name: {**WRAPPERS[name], "text_config": {**SHAPE, **text}, "image_token_id": VOCABULARY + 9}
    for name, text in WRAPPED.items()
}
ENCODERS = ("bert", "bert_untied", "roberta", "xlm_roberta", "modernbert")
# Their second blocks have tensors that are no module's weight, which PEFT cannot save beside an adapter.
WITH_BARE_TENSORS = [name for name in BASES if any(word in name for word in ("moe", "mixtral", "gpt_oss"))]
MARKERS = ["<|im_start|>", "<|im_end|>"]  # the bases' tokenizers have them, but no base stops at them
ANSWERS = {"Say oak": "the oak", "Say elm": "an elm", "Say ash": "ash"}
BIASED = ("llama", "qwen2", "gpt2", "bert", "bert_untied", "roberta", "xlm_roberta")
PEFT_OPTIONS: list[Keys] = [
    {"modules_to_save": ["embed_tokens"]},
    {"modules_to_save": ["lm_head"]},
    {"modules_to_save": ["embed_tokens", "lm_head", "norm"]},
    {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
    {"trainable_token_indices": [9, 7]},
    {"target_modules": ["q_proj", "lm_head"]},
    {"trainable_token_indices": {"embed_tokens": [7, 9], "lm_head": [7, 9]}},
]
# The base, the job's model.config, and whether that changes what the model computes.
CONFIG_CHANGES: list[tuple[str, Keys, bool]] = [
    ("llama", {"rope_theta": 50.0}, True),
    ("llama", {"rope_scaling": {"type": "linear", "factor": 4.0}}, True),
    ("llama", {"rope_parameters": {"rope_type": "yarn", "factor": 4.0}}, True),
    ("llama", {"rms_norm_eps": 0.01}, True),
    ("llama", {"attention_dropout": 0.1}, False),
    ("llama", {"max_position_embeddings": 512}, False),
    ("mistral", {"sliding_window": 4}, True),
    ("gemma3", {"rope_local_base_freq": 50.0}, True),
    ("gemma3", {"rope_scaling": {"rope_type": "linear", "factor": 4.0}}, True),
    ("modernbert", {"rope_parameters": {"sliding_attention": {"rope_theta": 50.0}}}, True),
    ("phi3", {"rope_theta": 50.0}, True),
    ("wrapped_gemma3", {"text_config": {"rope_theta": 50.0}}, True),
    ("gpt2", {"activation_function": "relu"}, True),
    ("bert", {"hidden_dropout_prob": 0.2}, False),
]


def chat_template(start: str, end: str) -> str:
    """It also writes the EOS, which must not change when the turn's end becomes the tokenizer's."""
    turns = "{% for m in messages %}" + start + "{{ m.role }}\n{{ m.content }}" + end + "\n{% endfor %}"
    return "{{ eos_token }}" + turns + "{% if add_generation_prompt %}" + start + "assistant\n{% endif %}"


@dataclass
class Case:
    name: str
    base: str
    keys: Keys = field(default_factory=dict)
    ships: str = "model"  # or "adapter", "both", or "nothing" if Transformers must refuse it
    markers: list[str] | None = None  # of a chat template, if the rows are conversations
    peft: Keys | None = None  # the job starts from an adapter that PEFT made with these options


def cases() -> Iterator[Case]:
    lora: Keys = {"model.lora": {"rank": 4}}
    for base in BASES:
        yield Case("in full", base)
        if base not in WRAPPERS:  # which would have no vision tower
            yield Case("from scratch", base, {"model.init": "random"})
        yield Case("adapter", base, lora, "adapter")
        yield Case("merged", base, {**lora, "export.lora": "merged"})
        yield Case("QLoRA", base, {**lora, "model.quantize": "nf4"}, "both")
        vectors = "!bias" if base in BIASED else "!*norm*"
        yield Case("adapter and vectors", base, {**lora, "model.freeze": [vectors]}, "adapter")
        yield Case("adapter and tables", base, {**lora, "model.added_tokens": ["<new>"]}, "adapter")
        yield Case(
            "adapter and a block",
            base,
            {**lora, "model.freeze": ["!1"]},
            "model" if base in WITH_BARE_TENSORS else "adapter",
        )
        if base not in ENCODERS:
            yield Case("chat in full", base, markers=MARKERS)
            yield Case("chat with an adapter", base, lora, "both", MARKERS)

    added = ["<open>", "<close>"]
    for base in ("llama", "llama_tied"):
        yield Case("chat with added markers", base, {"model.added_tokens": added}, markers=added)
        yield Case("chat with an adapter and added markers", base, {**lora, "model.added_tokens": added}, "both", added)
        yield Case("chat that the base knows", base, lora, "adapter", [MARKERS[0], "<|endoftext|>"])
        yield Case("adapter and the embedding", base, {**lora, "model.freeze": ["!embed_tokens"]}, "adapter")
        yield Case("adapter and chosen rows", base, {**lora, "model.trainable_tokens": [7, 9, 10]}, "adapter")
        yield Case(
            "adapter on the head", base, {"model.lora": {"rank": 4, "targets": ["v_proj", "lm_head"]}}, "adapter"
        )
        on_head = {"model.lora": {"rank": 4, "targets": ["v_proj", "lm_head"]}, "model.added_tokens": added}
        yield Case("chat with an adapter on the head and added markers", base, on_head, markers=added)
        for options in PEFT_OPTIONS:
            yield Case(f"from PEFT's {options}", base, peft=options)

    for base, change, changes_inference in CONFIG_CHANGES:
        yield Case(f"in full with {change}", base, {"model.config": change})
        ships = "both" if changes_inference else "adapter"
        yield Case(f"adapter with {change}", base, {**lora, "model.config": change}, ships)

    for base in ("qwen3_moe", "mixtral", "gpt_oss", "qwen3_5_moe", "gemma4_moe"):
        yield Case("adapter on all-linear", base, {**lora, "model.expert_adapters": "as_peft"}, "adapter")
    untied = {"model.config": {"tie_word_embeddings": False}, "model.freeze": ["!lm_head"]}
    yield Case("adapter and an untied head", "llama_tied", {**lora, **untied}, "adapter")
    best = {"checkpoint.keep_best": True, "eval.every": "2ba", "data.eval": "other.jsonl", "optimizer.lr": 0.05}
    yield Case("the best", "llama", best)
    yield Case("the best adapter", "llama", {**lora, **best}, "adapter")
    yield Case("scaled logits", "mpt", {"model.config": {"logit_scale": 0.5}}, "nothing")
    yield Case("other slopes", "mpt", {"model.config": {"attn_config": {"alibi_bias_max": 4}}}, "nothing")
    yield Case("id channels", "bert", {"model.channels": {"age": 5}}, "nothing")


def config_of(base: str) -> Any:
    return AutoConfig.for_model(**json.loads(json.dumps(BASES[base] if base in WRAPPERS else {**SHAPE, **BASES[base]})))


def write_base(folder: Path, base: str) -> None:
    torch.manual_seed(17)
    peer.auto_class(config_of(base)).from_config(config_of(base)).save_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(ROOT / "examples/quickstart/tiny")
    tokenizer.add_tokens(MARKERS, special_tokens=True)
    tokenizer.save_pretrained(folder)


def write_peft_adapter(folder: Path, base: Path, options: Keys) -> None:
    config = LoraConfig(task_type="CAUSAL_LM", **json.loads(json.dumps({"target_modules": ["q_proj"], **options})))
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)


def rows_for(case: Case, first_id: int) -> list[Keys]:
    if case.markers:
        return [
            {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}
            for question, answer in ANSWERS.items()
        ]
    texts = [list(range(start, start + 30)) for start in (first_id, first_id + 40)]
    if "model.added_tokens" in case.keys:
        texts[0][3] = texts[0][8] = VOCABULARY
    if case.base not in ENCODERS:
        return [{"input_ids": ids} for ids in texts]
    channels = {"age": [at % 5 for at in range(30)]} if "model.channels" in case.keys else {}
    return [
        {
            "input_ids": [4 if at % 4 == 0 else token for at, token in enumerate(ids)],
            "labels": [token if at % 4 == 0 else peer.NO_TARGET for at, token in enumerate(ids)],
            **channels,
        }
        for ids in texts
    ]


def load(folder: Path, base: str, **options: Any) -> Any:
    loader, attention = peer.auto_class(config_of(base)), peer.attention_for(config_of(base))
    if not (folder / "adapter_config.json").exists():
        model, report = loader.from_pretrained(folder, output_loading_info=True, **attention)
        assert model.config.architectures, "config.json has no architectures"
        assert not report["missing_keys"], f"Transformers misses {report['missing_keys']}"
        return model
    if base in WRAPPERS:  # PEFT has no automatic class for them
        model = loader.from_pretrained(LoraConfig.from_pretrained(folder).base_model_name_or_path)
        model.resize_token_embeddings(len(AutoTokenizer.from_pretrained(folder)))
        return PeftModel.from_pretrained(model, folder, **options)
    automatic = AutoPeftModel if base in ENCODERS else AutoPeftModelForCausalLM
    return automatic.from_pretrained(folder, **attention, **options)


def check_loss(what: str, got: float, reported: float) -> None:
    assert abs(got - reported) <= LIMIT, f"{what} gives {got:.6f}, not {reported:.6f}"


def check_stops(export: Path, model: Any, samples: list[peer.Sample], end: str) -> None:
    """Prompted by the exported template, it says what it learnt, and then stops."""
    tokenizer = AutoTokenizer.from_pretrained(export)
    assert tokenizer.eos_token == end, f"the tokenizer's EOS is {tokenizer.eos_token}"
    for (question, answer), sample in zip(ANSWERS.items(), samples, strict=True):
        messages = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        length = prompt["input_ids"].shape[1]
        assert prompt["input_ids"][0].tolist() == sample["input_ids"][:length], "the prompt is not as in training"
        reply = model.eval().generate(**prompt, max_new_tokens=12, do_sample=False)[0, length:]
        text = tokenizer.decode(reply, skip_special_tokens=True)
        assert text == answer and reply[-1] == tokenizer.eos_token_id, f"it answers {tokenizer.decode(reply)!r}"


def check_adapter_survives(export: Path, base: str, again: Path) -> None:
    """PEFT saves only what the config declares."""
    load(export, base, is_trainable=True).save_pretrained(again)
    before, after = (load_file(folder / "adapter_model.safetensors") for folder in (export, again))
    assert before.keys() <= after.keys(), f"PEFT drops {sorted(before.keys() - after.keys())}"


def write_job(case: Case, source: Path, folder: Path) -> str:
    for name, first_id in (("rows.jsonl", 5), ("other.jsonl", 300)):
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows_for(case, first_id)))
    job: Keys = {
        "model.source": str(source),
        "data.train": "rows.jsonl",
        "data.eval": "rows.jsonl",
        "train.duration": "200ba" if case.markers else "10ba",
        "train.precision": "fp32",
        "train.device": "cpu",
        "optimizer.lr": 1e-2,
        "eval.every": None,
        "export.dtype": "fp32",
        "output": "out",
        **case.keys,
    }
    if case.markers:
        (folder / "chat.jinja").write_text(chat_template(*case.markers))
        job["data.chat_template"] = "chat.jinja"
    (folder / "job.json").write_text(json.dumps(job))
    return str(folder / "job.json")


def check(case: Case, source: Path, folder: Path) -> None:
    if case.peft:
        write_peft_adapter(folder / "peft", source, case.peft)
        source = folder / "peft"
    job = write_job(case, source, folder)
    samples = json_lines(output_of([PROGRAM, "data", job, "--eval", "--json"]))

    def loss_in_trireme(model: Path) -> float:
        as_it_is = [
            f"model.{key}=null" for key in ("config", "lora", "freeze", "added_tokens", "trainable_tokens", "quantize")
        ]
        command = [PROGRAM, "eval", job, f"model.source={model}", "model.init=pretrained", "export.lora=auto", "--json"]
        return float(json.loads(output_of([*command, *as_it_is]))["loss"])

    if case.peft:
        check_loss(
            "Trireme, on PEFT's adapter,", loss_in_trireme(source), peer.evaluate(load(source, case.base), samples)
        )
    reported = json.loads(output_of([PROGRAM, "train", job, "--json"]))["eval_loss"]
    exports = [path for path in (folder / "out/model", folder / "out/adapter") if path.exists()]
    forms = [(path / "adapter_config.json").exists() for path in exports]
    assert forms == {"adapter": [True], "both": [False, True]}.get(case.ships, [False]), f"it is not {case.ships}"
    for export in exports:
        check_loss(f"Trireme, on {export.name}/,", loss_in_trireme(export), reported)
    if case.ships == "nothing":
        try:
            load(exports[0], case.base)
        except ValueError:
            return
        raise AssertionError("Transformers loads it, though it computes something else")

    model = load(exports[0], case.base)
    check_loss("model/", peer.evaluate(model, samples), reported)
    if case.markers:
        check_stops(exports[0], model, samples, case.markers[1])
    if case.ships == "both" and not case.keys.keys() & {"model.config", "model.quantize"}:
        check_loss("adapter/", peer.evaluate(load(exports[1], case.base), samples), reported)
    if "model.quantize" in case.keys and case.base in ("llama", "qwen2"):
        base = load_in_nf4(source, nf4())
        adapted = PeftModel.from_pretrained(base, exports[1]).train()
        check_loss("adapter/", peer.loss_of(adapted, samples, peer.count_targets(adapted, samples)).item(), reported)
    if forms[-1]:
        check_adapter_survives(exports[-1], case.base, folder / "again")


def main() -> int:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    words = sys.argv[1:] or [""]
    chosen = [case for case in cases() if any(word in f"{case.base}: {case.name}" for word in words)]
    failures = 0
    with tempfile.TemporaryDirectory() as top:
        for case in chosen:
            base, folder = Path(top) / case.base, Path(top) / "case"
            if not base.exists():
                write_base(base, case.base)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                check(case, base, folder)
            except (Exception, SystemExit) as error:
                failures += 1
                print(f"{case.base}: {case.name}: {error!r}", flush=True)
    print(f"{len(chosen) - failures} of {len(chosen)} cases ship what they trained")
    return 1 if failures or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())
