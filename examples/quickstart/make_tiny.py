"""Writes tiny/, the offline job's model: a Llama config and a tokenizer trained on train.jsonl. Needs `tokenizers`."""

import json
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

HERE = Path(__file__).resolve().parent
END = "<|endoftext|>"


def train_tokenizer() -> Tokenizer:
    rows = [json.loads(line) for line in (HERE / "train.jsonl").read_text().splitlines()]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=640, special_tokens=[END], initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator((row["prompt"] + row["response"] for row in rows), trainer)
    return tokenizer


def write(name: str, document: dict[str, object]) -> None:
    (HERE / "tiny" / name).write_text(json.dumps(document, indent=2) + "\n")


def main() -> None:
    tokenizer = train_tokenizer()
    tokenizer.save(str(HERE / "tiny" / "tokenizer.json"), pretty=False)
    write("tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": END})
    write(
        "config.json",
        {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "vocab_size": tokenizer.get_vocab_size(),
            "hidden_size": 128,
            "intermediate_size": 384,
            "num_hidden_layers": 4,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "max_position_embeddings": 512,
            "tie_word_embeddings": True,
            "bos_token_id": None,
            "eos_token_id": tokenizer.token_to_id(END),
        },
    )


if __name__ == "__main__":
    main()
