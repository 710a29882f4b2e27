"""The tiny models of tests/golden/models. Fields are set off their defaults, so that ignoring one shows."""

from typing import Any

VOCABULARY = 67
LONGEST_SAMPLE = 150
AGES = 13
LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "max_position_embeddings": 512,
}


def llama3_scaling(factor: float) -> dict[str, Any]:
    """The original context is far shorter than the samples, so that every band of frequencies matters."""
    bands = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
    return {"rope_type": "llama3", "factor": factor, **bands}


# Each config is spelled as one generation of Transformers writes it.
LLAMAS: dict[str, dict[str, Any]] = {
    "llama2": {"num_attention_heads": 2, "pad_token_id": 0, "rope_scaling": None, "torch_dtype": "float16"},
    "llama3_1": {
        "hidden_size": 32,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "rms_norm_eps": 1e-2,
        "rope_theta": 50.0,
        "rope_scaling": llama3_scaling(8.0),
        "torch_dtype": "bfloat16",
    },
    "llama3_2": {
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        "hidden_size": 18,
        "head_dim": 12,
        "tie_word_embeddings": True,
        "pad_token_id": 5,
        "rope_parameters": {"rope_theta": 500.0, **llama3_scaling(32.0)},
        "dtype": "bfloat16",
    },
    "biases_linear": {
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "attention_bias": True,
        "mlp_bias": True,
        "rope_scaling": {"type": "linear", "factor": 4.0},
        "torch_dtype": "float32",
    },
    "yarn": {
        "num_attention_heads": 1,
        "rope_theta": 100.0,
        "rope_scaling": {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 64},
        "torch_dtype": "bfloat16",
    },
}


DECODER = {
    "hidden_size": 12,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-2,
    "rope_theta": 200.0,
    "tie_word_embeddings": True,
}
QWEN2 = {**DECODER, "model_type": "qwen2", "hidden_size": 16, "sliding_window": 7, "max_window_layers": 1}
GPT2 = {
    "model_type": "gpt2",
    "n_embd": 12,
    "n_head": 2,
    "n_layer": 2,
    "n_inner": 16,
    "n_positions": LONGEST_SAMPLE,
    "layer_norm_epsilon": 1e-2,
    "attn_pdrop": 0.0,
    "embd_pdrop": 0.0,
    "resid_pdrop": 0.0,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
MPT = {"model_type": "mpt", "d_model": 12, "n_layers": 2, "expansion_ratio": 4, "max_seq_len": LONGEST_SAMPLE}
ENCODER = {
    "hidden_size": 12,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "layer_norm_eps": 1e-2,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
}
OTHERS: dict[str, dict[str, Any]] = {
    "mistral": {**DECODER, "model_type": "mistral", "head_dim": 4, "sliding_window": 7, "tie_word_embeddings": False},
    "qwen2": {**QWEN2, "use_sliding_window": False},
    "qwen2_window": {**QWEN2, "use_sliding_window": True},
    "qwen3": {**DECODER, "model_type": "qwen3", "head_dim": 6},
    "gpt2": {**GPT2, "activation_function": "gelu_new"},
    "gpt2_relu": {
        **GPT2,
        "activation_function": "relu",
        "scale_attn_weights": False,
        "scale_attn_by_inverse_layer_idx": True,
    },
    "mpt_alibi": {
        **MPT,
        "n_heads": 6,
        "no_bias": True,
        "attn_config": {"alibi": True, "clip_qkv": 1.5, "softmax_scale": 0.4},
    },
    "mpt_learned": {
        **MPT,
        "n_heads": 2,
        "no_bias": False,
        "learned_pos_emb": True,
        "logit_scale": 0.7,
        "attn_config": {"alibi": False},
    },
    "bert": {**ENCODER, "model_type": "bert", "max_position_embeddings": LONGEST_SAMPLE, "pad_token_id": 0},
    "bert_channels": {
        **ENCODER,
        "model_type": "bert",
        "max_position_embeddings": LONGEST_SAMPLE,
        "id_channels": {"age": AGES},
    },
    "roberta": {
        **ENCODER,
        "model_type": "roberta",
        "max_position_embeddings": LONGEST_SAMPLE + 2,
        "type_vocab_size": 1,
        "pad_token_id": 1,
    },
}
MODELS = {name: {**LLAMA, **changes} for name, changes in LLAMAS.items()} | {
    name: {"vocab_size": VOCABULARY, **config, "torch_dtype": "bfloat16"} for name, config in OTHERS.items()
}

EVERY_PROJECTION = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
# Neighbours on either side of the border between two ranks' halves of the vocabulary, and two single ids.
TOKENS = [3, 32, 33, 34, 35, 60]
# The base model, and the job's model.lora, with its model.trainable_tokens.
ADAPTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "lora_llama": ("biases_linear", {"rank": 2, "alpha": 5, "targets": EVERY_PROJECTION}),
    "lora_qwen3": ("qwen3", {"rank": 3, "alpha": 2, "targets": ["q_proj", "v_proj"]}),
    "lora_gpt2": ("gpt2", {"rank": 2, "alpha": 5, "targets": ["c_attn", "c_proj"]}),
    "lora_bert": ("bert", {"rank": 2, "alpha": 5, "targets": ["query", "value"]}),
    "lora_rows": ("biases_linear", {"rank": 2, "alpha": 5, "targets": ["v_proj"], "tokens": TOKENS}),
    "lora_rows_tied": ("qwen3", {"rank": 2, "alpha": 5, "targets": ["v_proj"], "tokens": TOKENS}),
}

# Changes to the job, each tried on the model biases_linear.
VARIANTS: dict[str, dict[str, Any]] = {
    "lion": {"optimizer.name": "lion", "optimizer.weight_decay": 1.0},
    "decoupled_adamw": {"optimizer.name": "decoupled_adamw", "optimizer.weight_decay": 0.01},
    "decoupled_lionw": {"optimizer.name": "decoupled_lionw", "optimizer.weight_decay": 0.01},
    "frozen": {"model.freeze": ["model.embed_tokens.*", "*.layers.0.*", "*.k_proj.*", "*norm*"]},
}
