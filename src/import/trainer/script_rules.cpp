#include <array>

#include "import/trainer/rules.h"

namespace trireme::import::trainer {
namespace {

using enum Fate;

constexpr auto kScriptRules = std::to_array<KeyRule>({
    {kTranslated, "model_name_or_path model_id tokenizer_name tokenizer_name_or_path",
     "`model.source` and `model.tokenizer`"},
    {kTranslated, "model_revision", "The `@revision` of both", "main"},
    {kTranslated, "config_name model_type config_overrides train_from_scratch",
     "`model.init: random` and `model.config`"},
    {kTranslated, "dtype torch_dtype pure_bf16", "`train.precision`"},
    {kTranslated,
     "use_peft use_lora lora_enable use_peft_lora finetuning_type lora_r lora_rank lora_alpha lora_dropout use_rslora "
     "lora_target_modules target_modules lora_target lora_target_parameters",
     "`model.lora`"},
    {kTranslated,
     "load_in_4bit q_lora use_4bit_quantization quantization_bit bits quantization_{method,type} bnb_4bit_quant_type "
     "quant_type double_quantization double_quant use_bnb_nested_quant use_nested_quant bnb_4bit_use_double_quant",
     "`model.quantize`, for NF4 by bitsandbytes"},
    {kTranslated, "router_aux_loss_coef moe_aux_loss_coef", "`model.balancing_loss`, which TRL's flags turn on"},
    {kTranslated, "lora_modules_to_save modules_to_save additional_target", "`model.freeze`"},
    {kTranslated,
     "data_path train_file dataset dataset_dir dataset_name dataset_config_name dataset_config dataset_train_split",
     "`data.train`, if the files are here"},
    {kTranslated, "eval_data_path validation_file eval_dataset dataset_test_split", "`data.eval`"},
    {kTranslated, "validation_split_percentage max_samples", "`data.train_rows` and `data.eval_rows`"},
    {kTranslated, "max_train_samples max_eval_samples", "`data.train_samples` and `data.eval_samples`"},
    {kTranslated, "early_stopping_steps", "`eval.patience`"},
    {kTranslated, "val_size", "`data.held_out`, for LLaMA-Factory", "0"},
    {kTranslated, "model_max_length block_size max_seq_length max_length cutoff_len", "`data.max_length`"},
    {kTranslated, "keep_linebreaks line_by_line mlm_probability preprocessing_batch_size",
     "`data.text_unit`, `data.join_rows` and `data.mask_rate`"},
    {kTranslated, "dataset_text_field eos_token", "`data.columns.text` and `data.eos`"},
    {kTranslated, "stage template default_system",
     "`data.template.row` and `data.chat_template`, for `sft`, `pt` and `dpo`"},
    {kTranslated, "assistant_only_loss completion_only_loss", "`data.targets.prompts`", "true"},
    {kTranslated, "train_on_prompt mask_history", "The targets of the chat template", "false"},
    {kTranslated, "packing neat_packing", "`train.batch` in tokens", "false"},
    {kTranslated, "disable_shuffling disable_gradient_checkpointing", "`data.shuffle` and `parallel.recompute`",
     "false"},
    {kTranslated, "shuffle_dataset", "`data.shuffle`", "true"},
    {kTranslated, "beta pref_beta loss_type pref_loss lora_task_type",
     "`objective.name`, `objective.beta` and `objective.loss`"},
    {kTranslated, "num_generations max_completion_length reward_funcs reward_weights",
     "`objective.generations`, `objective.max_tokens` and `objective.reward`"},

    {kNoEffect, "cache_dir token use_auth_token hf_hub_token trust_remote_code low_cpu_mem_usage use_fast_tokenizer",
     "Models are read by Trireme's own code, through `HF_HOME` and `HF_TOKEN`"},
    {kNoEffect,
     "attn_implementation flash_attn use_flash_attn use_flash_attention_2 enable_liger_kernel use_unsloth "
     "use_unsloth_gc use_reentrant_gc use_reentrant use_kv_cache upcast_layernorm upcast_lmhead_output "
     "activation_offloading",
     "They choose kernels"},
    {kNoEffect,
     "overwrite_cache preprocessing_num_workers dataset_num_proc lazy_preprocess streaming dataset_streaming "
     "buffer_size data_shared_file_system",
     "Data is tokenised once, into a cache that goes by its contents"},
    {kNoEffect, "precompute_ref_log_probs precompute_ref_batch_size", "DPO's reference is always scored beforehand"},
    {kNoEffect,
     "use_vllm vllm_{mode,model_impl,enable_sleep_mode,gpu_memory_utilization,tensor_parallel_size,max_model_length} "
     "vllm_server_{base_url,host,port,timeout} ds3_gather_for_generation log_completions num_completions_to_print",
     "GRPO samples from the weights in training, and evaluations show some answers"},
    {kNoEffect, "epsilon epsilon_high", "A batch of completions serves one update, so nothing is clipped"},
    {kNoEffect, "pad_to_max_length pad_to_multiple_of padding_free pad_token", "Samples are not padded"},
    {kNoEffect,
     "plot_loss compute_accuracy include_effective_tokens_per_second print_param_status eval_on_each_dataset "
     "use_swanlab swanlab_{project,workspace,run_name,mode,api_key,logdir}",
     "Logs and metrics go to the output folder"},
    {kNoEffect,
     "freeze_vision_tower freeze_multi_modal_projector image_{max,min}_pixels video_{max,min}_pixels media_dir",
     "They are for images, and only the text model of a multimodal one trains"},

    {kRefused, "load_in_8bit use_8bit_quantization", "weights are quantised only to NF4", "false",
     "use --load_in_4bit, or remove it"},
    {kNoEffect, "bnb_4bit_{compute_dtype,quant_storage} bnb_4bit_quant_storage_dtype",
     "The matmuls are in `train.precision`, and any layout can hold NF4"},
    {kRefused, "use_dora pissa_init loraplus_lr_ratio lora_bias create_new_adapter",
     "only plain and rank-stabilised LoRA are here", "false none 0"},
    {kRefused, "adapter_name_or_path lora_weight_path", "an adapter names its own base model", "",
     "remove it, and add model.source=FOLDER with the adapter's folder"},
    {kRefused, "use_galore use_apollo use_badam use_adam_mini use_muon", "only AdamW and Lion are here", "false"},
    {kRefused, "use_dft_loss", "the loss is the plain cross-entropy", "false"},
    {kRefused,
     "label_smoothing dpo_label_smoothing pref_ftx ld_alpha rpo_alpha use_weighting f_divergence_type truncation_mode "
     "center_rewards_coefficient",
     "only the plain losses of DPO and of reward models are here", "0 false reverse_kl keep_start"},
    {kRefused, "ref_model sync_ref_model", "the reference is the model that the run starts from", "false"},
    {kRefused, "disable_dropout", "preferences and GRPO train without dropout", "true"},
    {kRefused, "temperature top_p repetition_penalty num_iterations",
     "GRPO samples at temperature 1, once for each update", "1"},
    {kRefused,
     "top_k min_p generation_batch_size steps_per_generation scale_rewards mask_truncated_completions "
     "importance_sampling_level",
     "only TRL's default form of GRPO is here", "0 false group token"},
    {kRefused, "reward_model_name_or_path", "no model is held to score completions", "",
     "remove it, and add 'objective.reward={command: [...]}' with a program that runs it"},
    {kRefused, "rope_scaling shift_attn use_llama_pro mixture_of_depths", "the model is built as its config has it",
     "false none", "remove it; model.config.KEY=VALUE changes the config"},
    {kRefused, "resize_vocab add_tokens add_special_tokens", "this way to add tokens is not translated", "false",
     "remove it, and add 'model.added_tokens=[...]'"},
    {kRefused, "mix_strategy interleave_probs", "data sets are joined, and not interleaved", "concat",
     "remove it; the sets of data.train take weights"},
    {kRefused, "batch batch_size micro_batch_size epochs num_epochs lr max_train_steps num_warmup_steps",
     "it is not the Trainer's, and scripts differ on what it means", "",
     "use --per_device_train_batch_size, --gradient_accumulation_steps, --num_train_epochs, --max_steps, "
     "--learning_rate or --warmup_steps"},
    {kRefused, "tokenized_path", "LLaMA-Factory's cache is not read, and Trireme keeps its own"},
    {kRefused, "enable_thinking ignore_pad_token_for_loss", "only the default is translated", "true"},
});

}  // namespace

KeyRules script_rules() { return kScriptRules; }

}  // namespace trireme::import::trainer
