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

EXPERTS = {"num_experts_per_tok": 3, "moe_intermediate_size": 6}
BALANCED = {"output_router_logits": True, "router_aux_loss_coef": 0.3}
QWEN3_5 = {
    **{key: value for key, value in DECODER.items() if key != "rope_theta"},
    "model_type": "qwen3_5_text",
    "head_dim": 8,
    "rope_parameters": {"rope_type": "default", "rope_theta": 200.0, "partial_rotary_factor": 0.5},
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 6,
    "linear_value_head_dim": 4,
    "linear_conv_kernel_dim": 4,
}
QWEN3_5_MOE = {
    **{key: value for key, value in QWEN3_5.items() if key != "intermediate_size"},
    **EXPERTS,
    "model_type": "qwen3_5_moe_text",
    "num_experts": 4,
    "shared_expert_intermediate_size": 10,
}
GEMMA4 = {
    **{key: value for key, value in GEMMA.items() if key != "query_pre_attn_scalar"},
    "model_type": "gemma4_text",
    "layer_types": ["sliding_attention", "full_attention"],
    "global_head_dim": 8,
    "num_global_key_value_heads": 1,
    "attention_k_eq_v": True,
    "hidden_size_per_layer_input": 0,
    "final_logit_softcapping": 3.0,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 20.0},
        "full_attention": {"rope_type": "proportional", "rope_theta": 200.0, "partial_rotary_factor": 0.5},
    },
}
GEMMA4_E = {
    **GEMMA4,
    "num_hidden_layers": 4,
    "intermediate_size": 8,
    "layer_types": 2 * GEMMA4["layer_types"],  # type: ignore[operator]
    "attention_k_eq_v": False,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 4,
    "vocab_size_per_layer_input": VOCABULARY,
}
OTHERS |= {
    "qwen3_5": QWEN3_5,
    "qwen3_5_moe": {**QWEN3_5_MOE, **BALANCED},
    "qwen3_moe": {
        **DECODER,
        **EXPERTS,
        **BALANCED,
        "model_type": "qwen3_moe",
        "head_dim": 6,
        "num_hidden_layers": 3,
        "mlp_only_layers": [1],
        "num_experts": 8,
        "norm_topk_prob": False,
    },
    "mixtral": {**DECODER, "model_type": "mixtral", "head_dim": 4, "intermediate_size": 6, "num_local_experts": 4},
    "gpt_oss": {
        **{key: value for key, value in DECODER.items() if key != "rope_theta"},
        **BALANCED,
        "model_type": "gpt_oss",
        "head_dim": 8,
        "intermediate_size": 6,
        "num_local_experts": 4,
        "num_experts_per_tok": 2,
        "sliding_window": 7,
        "swiglu_limit": 0.6,
        "tie_word_embeddings": False,
        "rope_parameters": {
            "rope_type": "yarn",
            "rope_theta": 100.0,
            "factor": 16.0,
            "original_max_position_embeddings": 32,
            "truncate": False,
        },
    },
    "gemma4": GEMMA4,
    "gemma4_e": GEMMA4_E,
    "gemma4_moe": {
        **GEMMA4,
        "enable_moe_block": True,
        "num_experts": 4,
        "top_k_experts": 2,
        "moe_intermediate_size": 6,
    },
}
# Its experts are stored packed, which needs sides that are multiples of 32.
OTHERS["gpt_oss_mxfp4"] = {
    **OTHERS["gpt_oss"],
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_local_experts": 2,
    "num_experts_per_tok": 1,
    "quantization_config": {"quant_method": "mxfp4"},
}

TOWER = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
PICTURES = {**TOWER, "image_size": 4, "patch_size": 2}
QWEN_TOWER = {
    "hidden_size": 4,
    "intermediate_size": 4,
    "depth": 1,
    "num_heads": 1,
    "patch_size": 2,
    "num_position_embeddings": 4,
    "out_hidden_size": 12,
}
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
        "vision_config": {**QWEN_TOWER, "deepstack_visual_indexes": []},
        "tie_word_embeddings": True,
    },
    "wrapped_qwen3_5_moe": {
        "model_type": "qwen3_5_moe",
        "text_config": QWEN3_5_MOE,
        "vision_config": QWEN_TOWER,
        "tie_word_embeddings": True,
    },
    "wrapped_gemma4": {
        "model_type": "gemma4",
        "text_config": GEMMA4_E,
        "vision_config": {
            **TOWER,
            "num_key_value_heads": 1,
            "head_dim": 4,
            "patch_size": 2,
            "position_embedding_size": 4,
        },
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
GENTLE: tuple[str, ...] = ("gemma2", "gemma3", "phi3", "ministral3", "modernbert", *WRAPPERS)
GENTLE += ("qwen3_5", "qwen3_5_moe", "gemma4", "gemma4_e", "gemma4_moe", "gpt_oss", "gpt_oss_mxfp4")
# Transformers saves other experts with a tensor for each.
STACKED = ("wrapped_qwen3_5_moe",)

EVERY_PROJECTION = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
DELTA_PROJECTIONS = ["in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b", "out_proj"]
STACKS = ["experts.gate_up_proj", "experts.down_proj"]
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
    "lora_qwen3_5": ("qwen3_5", {"rank": 2, "alpha": 5, "targets": [*EVERY_PROJECTION, *DELTA_PROJECTIONS]}),
    "lora_qwen3_moe": ("qwen3_moe", {"rank": 2, "alpha": 5, "targets": EVERY_PROJECTION}),
    "lora_mixtral": ("mixtral", {"rank": 2, "alpha": 5, "targets": ["q_proj", "gate", "w1", "w2", "w3"]}),
    "lora_qwen3_5_moe": ("qwen3_5_moe", {"rank": 2, "alpha": 5, "targets": ["out_proj", "experts.down_proj"]}),
    "lora_gpt_oss": ("gpt_oss", {"rank": 2, "alpha": 5, "targets": ["v_proj", *STACKS]}),
    "lora_gemma4_e": ("gemma4_e", {"rank": 2, "alpha": 5, "targets": [*EVERY_PROJECTION, "per_layer_input_gate"]}),
    "lora_gemma4_moe": ("gemma4_moe", {"rank": 2, "alpha": 5, "targets": ["k_proj", "mlp.up_proj", *STACKS]}),
} | {f"lora_{name}": (name, {"rank": 2, "alpha": 5, "targets": ["q_proj", "v_proj"]}) for name in WRAPPERS}

# Changes to the job, each tried on the model biases_linear.
VARIANTS: dict[str, dict[str, Any]] = {
    "lion": {"optimizer.name": "lion", "optimizer.weight_decay": 1.0},
    "decoupled_adamw": {"optimizer.name": "decoupled_adamw", "optimizer.weight_decay": 0.01},
    "decoupled_lionw": {"optimizer.name": "decoupled_lionw", "optimizer.weight_decay": 0.01},
    "frozen": {"model.freeze": ["model.embed_tokens.*", "*.layers.0.*", "*.k_proj.*", "*norm*"]},
}
