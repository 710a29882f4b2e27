"""Runs tests/golden/import/torchtune/recipe.yaml in torchtune's own recipes, and stores each update's numbers.

It needs tools/torchtune-requirements.txt, and a build of Trireme for the adapters' first values.
"""

import json
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import torchtune
from runs import PROGRAM, ROOT, json_lines, output_of
from safetensors.torch import load_file, save_file
from torchtune.config._parse import TuneRecipeArgumentParser
from torchtune.config._utils import _merge_yaml_and_cli_args

FOLDER = ROOT / "tests/golden/import/torchtune"
TOKENIZERS = ROOT / "tests/golden/tokenizers"
RECIPES = Path(torchtune.__file__).parent.parent / "recipes"
WIDTH, MLP_WIDTH, KEY_WIDTH, BLOCKS, VOCABULARY, RANKS = 16, 24, 8, 2, 450, 384

# Llama 3's, as torchtune names them. Here they follow a far smaller vocabulary.
LLAMA_TOKENS = [
    "begin_of_text", "end_of_text", "reserved_special_token_0", "reserved_special_token_1", "finetune_right_pad_id",
    "step_id", "start_header_id", "end_header_id", "eom_id", "eot_id", "python_tag", "image",
]  # fmt: skip
QWEN_TOKENS = ["endoftext", "im_start", "im_end"]

COSINE = [
    "lr_scheduler._component_=torchtune.training.lr_schedulers.get_cosine_schedule_with_warmup",
    "lr_scheduler.num_warmup_steps=3",
]
CHAT = [
    "dataset=torchtune.datasets.chat_dataset",
    "dataset.conversation_column=conversations",
    "dataset.conversation_style=sharegpt",
]
VARIANTS = {
    "alpaca": COSINE,
    "chat": [*CHAT, "tokenizer.max_seq_len=150", "optimizer.weight_decay=0.3", "optimizer.betas=[0.8,0.9]"],
    "instruct_llama2": [
        "dataset=torchtune.datasets.instruct_dataset",
        "dataset.column_map={input: instruction, output: output}",
        "dataset.new_system_prompt=Be brief.",
        "dataset.split=train[10%:]",
        "tokenizer=torchtune.models.llama2.llama2_tokenizer",
        "tokenizer.path=${root}/../../tokenizers/sentencepiece_llama/tokenizer.model",
        "tokenizer.max_seq_len=110",
        "gradient_accumulation_steps=1",
        *COSINE,
        "lr_scheduler.num_cycles=0.4",
    ],
    "chat_qwen": [
        *CHAT,
        "dataset.new_system_prompt=Row on.",
        "tokenizer=torchtune.models.qwen2.qwen2_tokenizer",
        "tokenizer.path=${root}/qwen/vocab.json",
        "tokenizer.merges_file=${root}/qwen/merges.txt",
        "tokenizer.prompt_template=torchtune.data.QuestionAnswerTemplate",
    ],
    "text": [
        "dataset=torchtune.datasets.text_completion_dataset",
        "dataset.column=output",
        "tokenizer.max_seq_len=70",
        "batch_size=5",
        "gradient_accumulation_steps=1",
        "max_steps_per_epoch=None",
        "epochs=5",
        "clip_grad_norm=None",
    ],
    "lora": [
        *COSINE,
        "model=torchtune.models.llama3_2.lora_llama3_2",
        "model.lora_attn_modules=[q_proj,v_proj,output_proj]",
        "model.apply_lora_to_mlp=True",
        "model.lora_rank=4",
        "model.lora_alpha=12",
        "save_adapter_weights_only=True",
        "dataset.train_on_input=False",
    ],
}


def write_model() -> None:
    folder = FOLDER / "model"
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    shapes: dict[str, tuple[int, ...]] = {"embed_tokens": (VOCABULARY, WIDTH), "norm": (WIDTH,)}
    block: dict[str, tuple[int, ...]] = {
        "input_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (KEY_WIDTH, WIDTH),
        "self_attn.v_proj": (KEY_WIDTH, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "post_attention_layernorm": (WIDTH,),
        "mlp.gate_proj": (MLP_WIDTH, WIDTH),
        "mlp.up_proj": (MLP_WIDTH, WIDTH),
        "mlp.down_proj": (WIDTH, MLP_WIDTH),
    }
    shapes |= {f"layers.{index}.{name}": shape for index in range(BLOCKS) for name, shape in block.items()}
    weights = {f"model.{name}.weight": 0.3 * torch.randn(shape) + (len(shape) == 1) for name, shape in shapes.items()}
    save_file({name: weight.bfloat16() for name, weight in weights.items()}, folder / "model.safetensors")
    config = {
        "model_type": "llama",
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": MLP_WIDTH,
        "num_hidden_layers": BLOCKS,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 1024,
        "tie_word_embeddings": True,
    }
    (folder / "config.json").write_text(json.dumps(config) + "\n")


def write_tokenizer(folder: Path, files: list[str], names: list[str], **settings: str) -> None:
    """Trireme reads the special tokens from the config beside the files, and torchtune from a file of their own."""
    folder.mkdir(exist_ok=True)
    for file in files:
        shutil.copy(TOKENIZERS / file, folder)
    tokens = {RANKS + index: {"content": f"<|{name}|>", "special": True} for index, name in enumerate(names)}
    (folder / "tokenizer_config.json").write_text(json.dumps({**settings, "added_tokens_decoder": tokens}) + "\n")
    added = [{"id": number, **token} for number, token in tokens.items()]
    Path(f"{folder.name}_tokens.json").write_text(json.dumps({"added_tokens": added}))


def write_rows() -> None:
    """From the quick start's rows, which a model wrote. Each row serves all the variants."""
    pairs = json_lines((ROOT / "examples/quickstart/train.jsonl").read_text())[:23]
    questions = [pair["prompt"].removeprefix("Question: ").removesuffix(" Answer:") for pair in pairs]
    answers = [pair["response"].removeprefix(" Ahoy, shipmate!").removesuffix("Row on!") for pair in pairs]
    rows = []
    for index, (question, answer) in enumerate(zip(questions, answers, strict=True)):
        turns = [("system", "Be brief.")] * (index % 4 == 0) + [("human", question), ("gpt", answer.split(",")[0])]
        turns += [("human", "Is that <|eot_id|> all?"), ("gpt", "It is.")] * (index % 3)
        conversations = [{"from": speaker, "value": text} for speaker, text in turns]
        context = "At sea." if index % 2 else ""
        rows.append({"instruction": question, "input": context, "output": answer, "conversations": conversations})
    (FOLDER / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def share_adapters(model: Any, overrides: list[str]) -> None:
    """The two tools draw A from other random numbers. A run at a rate of 0 exports Trireme's."""
    output_of([PROGRAM, "train", str(FOLDER / "recipe.yaml"), *overrides, "optimizer.lr=0", "output_dir=start"])
    names = {"self_attn": "attn", "o_proj": "output_proj", "gate_proj": "w1", "down_proj": "w2", "up_proj": "w3"}
    for name, value in load_file("start/model/adapter_model.safetensors").items():
        parts = [names.get(part, part.lower()) for part in name[name.index("layers") :].split(".")]
        model.get_parameter(".".join(parts)).data.copy_(value)


def run(name: str, overrides: list[str]) -> dict[str, Any]:
    words = [f"root={FOLDER}", *overrides]
    tokens = "qwen_tokens.json" if "qwen" in name else "model_tokens.json"
    own = [] if "llama2" in name else [f"tokenizer.special_tokens_path={tokens}"]
    sys.argv = ["recipe", "--config", str(FOLDER / "recipe.yaml"), *words, *own]
    config = _merge_yaml_and_cli_args(*TuneRecipeArgumentParser().parse_known_args())
    if name == "lora":
        recipe = runpy.run_path(str(RECIPES / "lora_finetune_single_device.py"))["LoRAFinetuneRecipeSingleDevice"](
            config
        )
    else:
        recipe = runpy.run_path(str(RECIPES / "full_finetune_single_device.py"))["FullFinetuneRecipeSingleDevice"](
            config
        )
    recipe.setup(config)
    if name == "lora":
        share_adapters(recipe._model, words)

    # The recipes log the rate of the next update, so it is taken from the optimizer.
    rates: list[float] = []
    logs: list[dict[str, Any]] = []
    recipe._optimizer.register_step_pre_hook(lambda optimizer, *_: rates.append(optimizer.param_groups[0]["lr"]))
    recipe._metric_logger.log_dict = lambda values, step: logs.append(values)
    recipe.save_checkpoint = lambda epoch: None
    recipe.train()
    keys: list[str] = ["loss", "grad_norm"]
    logged = {key: [round(float(log[key]), 7) for log in logs] for key in keys if key in logs[0]}
    return {"overrides": overrides, "lr": rates, **logged}


def main() -> None:
    write_model()
    write_rows()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_tokenizer(FOLDER / "model", ["tiktoken/tokenizer.model"], LLAMA_TOKENS)
        qwen_files = ["merges_qwen2/vocab.json", "merges_qwen2/merges.txt"]
        write_tokenizer(FOLDER / "qwen", qwen_files, QWEN_TOKENS, tokenizer_class="Qwen2Tokenizer")
        lines = [f"{json.dumps(name)}: {json.dumps(run(name, overrides))}" for name, overrides in VARIANTS.items()]
    (FOLDER / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
