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
# Windows, caps and original lengths are small enough to act.
GEMMA = {
    "hidden_size": 12,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 4,
    "rms_norm_eps": 1e-2,
    "sliding_window": 7,
    "query_pre_attn_scalar": 3,
}
GEMMA3 = {
    **GEMMA,
    "model_type": "gemma3_text",
    "num_key_value_heads": 1,
    "head_dim": 16,
    "query_pre_attn_scalar": 24,
    "sliding_window_pattern": 2,
    "rope_theta": 200.0,
    "rope_local_base_freq": 20.0,
    "rope_scaling": {"rope_type": "linear", "factor": 4.0},
}
MINISTRAL3 = {
    **{key: value for key, value in DECODER.items() if key != "rope_theta"},
    "model_type": "ministral3",
    "head_dim": 8,
    "rope_parameters": {
        "rope_type": "yarn",
        "rope_theta": 100.0,
        "factor": 16.0,
        "original_max_position_embeddings": 32,
        "mscale": 1.0,
        "mscale_all_dim": 1.0,
        "llama_4_scaling_beta": 0.5,
    },
}
NO_SPECIAL_IDS = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
OTHERS |= {
    "gemma2": {
        **GEMMA,
        "model_type": "gemma2",
        "rope_theta": 200.0,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    },
    "gemma3": GEMMA3,
    "smollm3": {
        **DECODER,
        **NO_SPECIAL_IDS,
        "model_type": "smollm3",
        "hidden_size": 16,
        "no_rope_layers": [0, 1],
        "use_sliding_window": True,
        "sliding_window": 7,
    },
    "phi3": {
        **DECODER,
        **NO_SPECIAL_IDS,
        "model_type": "phi3",
        "hidden_size": 16,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "sliding_window": 40,
        "partial_rotary_factor": 0.75,
        "original_max_position_embeddings": 32,
        "rope_scaling": {"type": "longrope", "short_factor": [1.0, 1.5, 2.0], "long_factor": [2.0, 5.0, 9.0]},
    },
    "ministral3": MINISTRAL3,
    "modernbert": {
        **NO_SPECIAL_IDS,
        "model_type": "modernbert",
        "hidden_size": 12,
        "intermediate_size": 8,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "norm_eps": 1e-2,
        "local_attention": 10,
        "global_attn_every_n_layers": 2,
        "global_rope_theta": 200.0,
        "local_rope_theta": 20.0,
        "cls_token_id": 0,
        "sep_token_id": 0,
    },
}

TOWER = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
PICTURES = {**TOWER, "image_size": 4, "patch_size": 2}
# The ids that stand for images are outside the vocabulary, so that no sample has them.
WRAPPERS: dict[str, dict[str, Any]] = {
    "wrapped_gemma3": {
        "model_type": "gemma3",
        "text_config": GEMMA3,
        "vision_config": {**PICTURES, "model_type": "siglip_vision_model", "vision_use_head": False},
        "mm_tokens_per_image": 4,
    },
    "wrapped_mistral3": {
        "model_type": "mistral3",
        "text_config": {**MINISTRAL3, "tie_word_embeddings": False},
        "vision_config": {**PICTURES, "model_type": "pixtral", "head_dim": 4},
        "image_token_index": VOCABULARY,
        "tie_word_embeddings": False,
    },
    "wrapped_qwen3_vl": {
        "model_type": "qwen3_vl",
        "text_config": {
            **DECODER,
            "model_type": "qwen3_vl_text",
            "head_dim": 8,
            "rope_scaling": {"rope_type": "default", "mrope_interleaved": True, "mrope_section": [2, 1, 1]},
        },
        "vision_config": {
            "hidden_size": 4,
            "intermediate_size": 4,
            "depth": 1,
            "num_heads": 1,
            "patch_size": 2,
            "num_position_embeddings": 4,
            "out_hidden_size": 12,
            "deepstack_visual_indexes": [],
        },
        "tie_word_embeddings": True,
    },
}
MODELS = {name: {**LLAMA, **changes} for name, changes in LLAMAS.items()} | {
    name: {"vocab_size": VOCABULARY, **config, "torch_dtype": "bfloat16"} for name, config in OTHERS.items()
}
MODELS |= {
    name: {**config, "text_config": {**config["text_config"], "vocab_size": VOCABULARY}, "torch_dtype": "bfloat16"}
    for name, config in WRAPPERS.items()
}

# With larger heads, more norms or more blocks, bf16's errors would grow too large, so their weights are drawn smaller.
GENTLE = ("gemma2", "gemma3", "phi3", "ministral3", "modernbert", *WRAPPERS)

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
    "lora_gemma2": ("gemma2", {"rank": 2, "alpha": 5, "targets": EVERY_PROJECTION}),
    "lora_gemma3": ("gemma3", {"rank": 2, "alpha": 5, "targets": ["k_proj", "v_proj", "down_proj"], "tokens": TOKENS}),
    "lora_smollm3": ("smollm3", {"rank": 2, "alpha": 5, "targets": ["q_proj", "v_proj"]}),
    "lora_phi3": ("phi3", {"rank": 2, "alpha": 5, "targets": ["qkv_proj", "o_proj", "gate_up_proj", "down_proj"]}),
    "lora_ministral3": ("ministral3", {"rank": 2, "alpha": 5, "targets": ["q_proj", "v_proj"]}),
    "lora_modernbert": ("modernbert", {"rank": 2, "alpha": 5, "targets": ["Wqkv", "Wi", "Wo"]}),
} | {f"lora_{name}": (name, {"rank": 2, "alpha": 5, "targets": ["q_proj", "v_proj"]}) for name in WRAPPERS}

# Changes to the job, each tried on the model biases_linear.
VARIANTS: dict[str, dict[str, Any]] = {
    "lion": {"optimizer.name": "lion", "optimizer.weight_decay": 1.0},
    "decoupled_adamw": {"optimizer.name": "decoupled_adamw", "optimizer.weight_decay": 0.01},
    "decoupled_lionw": {"optimizer.name": "decoupled_lionw", "optimizer.weight_decay": 0.01},
    "frozen": {"model.freeze": ["model.embed_tokens.*", "*.layers.0.*", "*.k_proj.*", "*norm*"]},
}
