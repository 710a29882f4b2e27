#include <array>

#include "import/foundry/sections.h"

// A key of any of the loaders.
#define LOADER "{train_loader,eval_loader,eval_loaders.*}"

namespace trireme::import::foundry {
namespace {

using enum Fate;

constexpr std::array kRules = std::to_array<KeyRule>({
    {kTranslated, "variables",
     "Values for `${...}`, as is any top-level key that another refers to or that holds an anchor"},
    {kTranslated, "seed", "`train.seed`"},
    {kTranslated, "model.{name,pretrained_model_name_or_path,pretrained}", "`model.source`, `model.init`"},
    {kTranslated, "model.config_overrides", "`model.config`, less what only selects kernels"},
    {kTranslated, "model.peft_config.{peft_type,task_type,r,lora_alpha,lora_dropout,target_modules,use_rslora}",
     "`model.lora`"},
    {kTranslated, "model.peft_config.modules_to_save optimizer.disable_grad", "`model.freeze`"},
    {kTranslated,
     "model.{d_model,n_heads,n_layers,head_dim,expansion_ratio,max_seq_len,vocab_size,resid_pdrop,emb_pdrop} "
     "model.{learned_pos_emb,logit_scale,no_bias,attention_bias,norm_type,norm_eps,tie_word_embeddings} "
     "model.attn_config.{attn_type,kv_n_heads,attn_pdrop,clip_qkv,softmax_scale,alibi,alibi_bias_max} "
     "model.attn_config.{sliding_window_size,rope,rope_theta,rope_impl,rope_dail_config,rope_hf_config} "
     "model.ffn_config.{ffn_type,ffn_hidden_size,ffn_act_fn} "
     "model.init_config.{name,init_std,fan_mode,init_nonlinearity,init_div_is_residual}",
     "`model.config`, as a whole MPT"},
    {kTranslated, "model.attn_config.attn_uses_sequence_id",
     "Attention always stays within a sample. Refused for `text` rows that `eos_token_id` or `bos_token_id` would "
     "part"},
    {kTranslated, "model.master_weights_dtype fsdp_config.mixed_precision",
     "A notice: master weights and gradients stay in fp32"},
    {kTranslated, "tokenizer.name tokenizer.kwargs.{revision,additional_special_tokens}",
     "`model.tokenizer`, `model.added_tokens`"},
    {kTranslated, "tokenizer.kwargs.{add_bos_token,eos_token,pad_token,chat_template,padding_side}",
     "`data.bos`, `data.eos`, `data.targets.never`, `data.chat_template`"},
    {kTranslated, LOADER ".name", "How `finetuning` or `text` tokenises, truncates and masks, as `data.*` keys"},
    {kTranslated, LOADER ".dataset.{hf_name,split} " LOADER ".dataset.hf_kwargs.{data_dir,data_files,name,revision}",
     "`data.train` or `data.eval`: the files that `datasets` would read"},
    {kTranslated,
     LOADER ".dataset.{local,remote,token_encoding_type} " LOADER
            ".dataset.streams.*.{local,remote,split,proportion,repeat}",
     "The same, as folders of MDS shards; `data.id_type`; a set's `weight`"},
    {kTranslated, LOADER ".dataset.preprocessing_fn",
     "`data.columns` for a map, and `data.template.row` for Foundry's own functions. Any other needs "
     "`data.train=FILE`"},
    {kTranslated, "max_seq_len " LOADER ".dataset.{max_seq_len,target_prompts,target_responses}",
     "`data.max_length`, `data.targets.*`"},
    {kTranslated, LOADER ".drop_last " LOADER ".dataset.shuffle", "`data.drop_last`, `eval.drop_last`, `data.shuffle`"},
    {kTranslated, "global_train_batch_size " LOADER ".dataset.packing_ratio", "`train.batch`; in tokens, with packing"},
    {kTranslated, "device_train_microbatch_size", "`train.microbatch_tokens`"},
    {kTranslated, "accumulate_train_batch_on_tokens", "`train.loss_group`, if it is false"},
    {kTranslated, "max_duration train_subset_num_batches", "`train.duration`, `train.epoch_updates`"},
    {kTranslated, "precision", "`train.precision`, from `amp_bf16` or `fp32`"},
    {kTranslated, "optimizer.{name,lr,betas,eps,weight_decay}",
     "`optimizer.*`, from `decoupled_adamw` or `decoupled_lionw`"},
    {kTranslated,
     "scheduler.{name,t_warmup,t_max,alpha,alpha_i,alpha_f,t_scale,t_cooldown,alpha_f_decay,alpha_f_cooldown}",
     "`schedule.*`, from all four schedulers"},
    {kTranslated, "algorithms.gradient_clipping.{clipping_type,clipping_threshold}", "`train.clip_norm`, from `norm`"},
    {kTranslated,
     "fsdp_config.{sharding_strategy,data_parallel_shard_degree,data_parallel_replicate_degree,device_mesh}",
     "`parallel.zero`, `parallel.shard_group`"},
    {kTranslated, "fsdp_config.{activation_checkpointing,activation_cpu_offload,cpu_offload}",
     "`parallel.recompute`, `parallel.offload`"},
    {kTranslated, "tp_config.{strategy,tensor_parallel_degree}", "`parallel.tensor`"},
    {kTranslated,
     "eval_interval eval_first device_eval_batch_size eval_subset_num_batches {eval_loader,eval_loaders.*}.label",
     "`eval.*`, and the names of the sets in `data.eval`"},
    {kTranslated, "run_name save_folder save_interval save_num_checkpoints_to_keep autoresume",
     "`output`, `checkpoint.*`. A rerun always resumes"},
    {kTranslated, "callbacks.hf_checkpointer.{save_folder,save_interval,precision}",
     "`export.dtype`; `checkpoint.*`, if there is no `save_folder`"},
    {kTranslated, "load_path load_weights_only load_ignore_keys",
     "`train.from`, for the weights of a checkpoint of Trireme's; its whole state loads only from `save_folder`. One "
     "of Composer's needs `model.source=FOLDER`"},
    {kTranslated,
     "log_to_console console_log_interval callbacks.{lr_monitor,memory_monitor,runtime_estimator} "
     "callbacks.speed_monitor.window_size",
     "`metrics.*`. The learning rate is always recorded"},

    {kNoEffect, "global_seed data_local data_remote tokenizer_name model_name icl_max_seq_len",
     "Variables of older files, which count only where they are referred to"},
    {kNoEffect, "n_gpus device_train_batch_size device_train_grad_accum", "Foundry computes them anew"},
    {kNoEffect,
     "model.{init_device,use_flash_attention_2,attn_implementation,attention_patch_type,loss_fn,fc_type,use_cache} "
     "model.{use_pad_tok_in_ffn,activation_checkpointing_target} model.attn_config.{attn_impl,fused_qkv} "
     "model.ffn_config.fc_type algorithms.low_precision_layernorm compile_config expandable_segments max_split_size_mb "
     "cuda_load_lazy",
     "They choose kernels and allocators"},
    {kNoEffect,
     "model.{use_auth_token,trust_remote_code,allow_embedding_resizing,tokenizer_name} "
     "model.attn_config.attn_temperature_tuning.floor_scale "
     "model.peft_config.fan_in_fan_out model.init_config.init_gain scheduler.scale_warmup "
     "tokenizer.kwargs.{model_max_length,trust_remote_code,use_fast,token,use_auth_token,cache_dir} "
     "tokenizer.kwargs.{model_input_names,clean_up_tokenization_spaces}",
     "They change no number. `HF_TOKEN` is always used"},
    {kNoEffect,
     LOADER
     ".{num_workers,pin_memory,prefetch_factor,persistent_workers,timeout} spin_dataloaders " LOADER
     ".dataset.{safe_load,download_retry,download_timeout,validate_hash,keep_zip,predownload,cache_limit} " LOADER
     ".dataset.{allow_unsafe_types,tokenizer_name} " LOADER
     ".dataset.streams.*.{download_retry,download_timeout,validate_hash,keep_zip} " LOADER
     ".dataset.hf_kwargs.{cache_dir,keep_in_memory,num_proc,token,use_auth_token,trust_remote_code} " LOADER
     ".dataset.hf_kwargs.{download_mode,verification_mode}",
     "Data is tokenised once, into a cache that all ranks map"},
    {kNoEffect,
     LOADER ".dataset.{allow_pad_trimming,pad_to_longest,max_leftover_bins_to_keep,eos_token_id,bos_token_id} " LOADER
            ".dataset.{override_eos_token_id_mismatch_error,override_bos_token_id_mismatch_error}",
     "Nothing is padded or left over, and only `attn_uses_sequence_id` looks at those ids"},
    {kNoEffect,
     LOADER ".dataset.{shuffle_seed,shuffle_algo,shuffle_block_size,num_canonical_nodes,partition_algo} " LOADER
            ".dataset.{sampling_method,sampling_granularity}",
     "The order is drawn from `train.seed`"},
    {kNoEffect,
     "fsdp_config.{backward_prefetch,backward_prefetch_limit,forward_prefetch,forward_prefetch_limit} "
     "fsdp_config.{activation_checkpointing_reentrant,use_orig_params,sync_module_states,auto_wrap,verbose} "
     "fsdp_config.{limit_all_gathers,keep_low_precision_grads,reshard_after_forward,min_params} "
     "fsdp_config.{te_checkpoint_wrapper,te_shard_fp8_weight}",
     "They tune PyTorch's FSDP"},
    {kNoEffect,
     "save_filename save_latest_filename save_overwrite save_weights_only save_ignore_keys load_strict_model_weights "
     "model.should_save_peft_only callbacks.mono_checkpoint_saver "
     "fsdp_config.{state_dict_type,sharded_ckpt_prefix_dir,load_monolith_rank0_only,load_planner,save_planner} "
     "callbacks.hf_checkpointer.{huggingface_folder_name,overwrite,flatten_imports,mlflow_registered_model_name} "
     "callbacks.hf_checkpointer.{mlflow_logging_config,final_register_only,register_wait_seconds}",
     "Checkpoints and the model have one form and their own names, and go to no registry"},
    {kNoEffect, "dist_timeout callbacks.{run_timeout,nan_monitor,oom_observer,scheduled_gc}",
     "The watchdog has `train.stall_timeout`, and memory is planned"},
    {kNoEffect,
     "loggers progress_bar python_log_level log_config metadata flatten_metadata profiler "
     "model.{verbose,use_train_metrics,additional_train_metrics,additional_eval_metrics} model.init_config.verbose "
     "callbacks.speed_monitor.{gpu_flops_available,time_unit} "
     "callbacks.{optimizer_monitor,system_metrics_monitor,memory_snapshot,env_logging,fdiff_metrics,loss_perp_v_len} "
     "callbacks.kill_loss_spike.{patience,outlier_multiplier,window_size,loss_cap}",
     "They only report. The metrics are in `metrics.jsonl`"},
    {kNoEffect,
     "icl_tasks eval_gauntlet icl_seq_len icl_subset_num_batches "
     "callbacks.{async_eval,generate_callback,eval_output_logging}",
     "Benchmarks and samples are not run during training"},

    {kRefused, "code_paths", "it imports Python code"},
    {kRefused, "only_hf_checkpoint only_composer_checkpoint", "the job would not train", "false",
     "remove it; `trireme export` writes a model from a checkpoint"},
    {kRefused, "model.load_in_8bit", "weights are quantised only to NF4", "false",
     "give model.load_in_8bit=false, and with LoRA model.quantize=nf4"},
    {kRefused, "model.pretrained_lora_id_or_path", "an adapter's shape is in its files, which an import does not read",
     "", "remove it, and give model.source=ADAPTER with the adapter's own model.peft_config"},
    {kRefused,
     "model.peft_config.{use_dora,bias,lora_bias,inference_mode,rank_pattern,alpha_pattern,layers_to_transform}",
     "only plain LoRA trains here", "false none"},
    {kRefused, "model.peft_config.init_lora_weights", "adapters start as they do by default in PEFT", "true"},
    {kRefused,
     "model.attn_config.{qk_ln,qk_gn,nope,prefix_lm,attn_logit_softcapping,kv_dim} "
     "model.attn_config.attn_temperature_tuning.attn_scale model.{final_logit_softcapping,block_overrides,z_loss} "
     "model.init_config.{emb_init_std,emb_init_uniform_lim}",
     "this variant of MPT is not implemented", "false 0"},
    {kRefused, "model.embedding_fraction", "the embedding's gradient is not scaled", "1"},
    {kRefused, "tokenizer.kwargs.{add_eos_token,truncation_side}",
     "a text is tokenised as the tokenizer's files say, and cut on the right", "false right"},
    {kRefused, LOADER ".dataset.decoder_only_format", "encoder-decoder models do not train here", "true",
     "set it to true"},
    {kRefused, LOADER ".dataset.separator_text", "nothing is put between a prompt and its response", "false",
     "remove it, and end each prompt with that text"},
    {kRefused, LOADER ".dataset.mlm_probability", "the model predicts the next token"},
    {kRefused, LOADER ".dataset.epoch_size " LOADER ".dataset.streams.*.choose",
     "an epoch has as many samples as the data", "",
     "remove it; weigh streams by proportion, and give max_duration in ba or sp"},
    {kRefused, LOADER ".dataset.batching_method", "each batch is drawn from all streams at random", "random"},
    {kRefused, LOADER ".dataset.{replication,seq_parallel_replication} model.attn_config.seq_parallel_world_size",
     "ranks do not repeat each other's samples", "1", "remove it, and divide global_train_batch_size by it"},
    {kRefused, "optimizer.amsgrad", "AdamW keeps no largest variance", "false"},
    {kRefused, "optimizer.param_groups", "all parameters share one learning rate and one decay", "",
     "remove it; optimizer.decay=matrices spares norms and biases"},
    {kRefused, "algorithms.{alibi,gated_linear_units}", "it rebuilds the model's layers in Python"},
    {kRefused, "fsdp_config.{ignored_modules,process_group}", "all weights are sharded alike", "",
     "remove it; data_parallel_shard_degree sets the size of a group"},
    {kRefused,
     "callbacks.{early_stopper,global_lr_scaling,layer_freezing,curriculum_learning,dataset_swap,load_checkpoint}",
     "it changes the run from Python"},
    {kRefused, "callbacks.kill_loss_spike.log_only", "a run stops only for a loss that is not finite", "true",
     "set it to true"},
});

}  // namespace

KeyRules rules() { return kRules; }

}  // namespace trireme::import::foundry
