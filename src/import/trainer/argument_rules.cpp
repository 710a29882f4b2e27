#include <array>

#include "import/trainer/rules.h"

namespace trireme::import::trainer {
namespace {

using enum Fate;

constexpr auto kArgumentRules = std::to_array<KeyRule>({
    {kTranslated, "output_dir", "`output`"},
    {kTranslated, "per_device_train_batch_size per_gpu_train_batch_size gradient_accumulation_steps",
     "`train.batch`, as their product per rank"},
    {kTranslated, "num_train_epochs max_steps", "`train.duration`"},
    {kTranslated, "dataloader_drop_last per_device_eval_batch_size per_gpu_eval_batch_size",
     "`train.epoch_multiple`, `eval.batch` and `eval.drop_last`"},
    {kTranslated, "average_tokens_across_devices", "`train.loss_group`, if it is false"},
    {kTranslated, "train_sampling_strategy group_by_length", "`data.shuffle`; batches are not grouped by length"},
    {kTranslated, "seed data_seed full_determinism", "`train.seed` and `train.deterministic`"},
    {kTranslated, "optim learning_rate adam_beta1 adam_beta2 adam_epsilon weight_decay",
     "`optimizer.*`, for AdamW and Lion; 8-bit moments become bf16"},
    {kTranslated, "max_grad_norm", "`train.clip_norm`"},
    {kTranslated,
     "lr_scheduler_type warmup_steps warmup_ratio lr_scheduler_kwargs.{min_lr,min_lr_rate,power,lr_end,timescale} "
     "lr_scheduler_kwargs.{num_decay_steps,num_stable_steps,decay_type,min_lr_ratio}",
     "`schedule.*`, for every type but `reduce_lr_on_plateau` and `greedy`"},
    {kTranslated, "lr_scheduler_kwargs.num_cycles", "`schedule.cycles`", "0.5"},
    {kTranslated, "bf16 fp16", "`train.precision`; `fp16` is refused if it is true"},
    {kTranslated, "use_cpu no_cuda", "`train.device`"},
    {kTranslated, "gradient_checkpointing activation_checkpointing fsdp_config.activation_checkpointing",
     "`parallel.recompute`"},
    {kTranslated, "fsdp fsdp_config.{reshard_after_forward,cpu_offload,offload_params} zero_1",
     "`parallel.zero` and `parallel.offload`"},
    {kTranslated, "tensor_parallel_size tp_size pipeline_parallel_size", "`parallel.tensor` and `parallel.pipeline`"},
    {kTranslated, "do_eval eval_strategy evaluation_strategy eval_steps eval_on_start",
     "`eval.every` and `eval.first`"},
    {kTranslated, "save_strategy save_steps save_total_limit", "`checkpoint.every` and `checkpoint.keep`"},
    {kTranslated, "load_best_model_at_end metric_for_best_model greater_is_better",
     "`checkpoint.keep_best` and `eval.metric`"},
    {kTranslated, "logging_strategy logging_steps", "`metrics.print_every`; every update is recorded"},

    {kNoEffect, "do_train do_predict", "The command says what is done"},
    {kNoEffect,
     "overwrite_output_dir ignore_data_skip restore_callback_states_from_checkpoint save_only_model save_safetensors "
     "save_on_each_node enable_jit_checkpoint use_xser async_save optimizer_save_master_weights_in_ckpt",
     "Checkpoints are Trireme's own, and a run resumes from them unless it is given `--overwrite`"},
    {kNoEffect,
     "dataloader_{num_workers,pin_memory,prefetch_factor,prefetch_size,persistent_workers,in_order} "
     "dataloader_multiprocessing_context remove_unused_columns label_names length_column_name sortish_sampler "
     "dispatch_batches accelerator_config.{dispatch_batches,even_batches,use_seedable_sampler,non_blocking} "
     "accelerator_config.{use_configured_state,gradient_accumulation_kwargs}",
     "There is no data loader"},
    {kNoEffect,
     "auto_find_batch_size pipeline_parallel_num_microbatches eval_accumulation_steps torch_empty_cache_steps "
     "gradient_checkpointing_kwargs activation_checkpointing_kwargs",
     "Memory is planned, and microbatches are sized to fit"},
    {kNoEffect,
     "fsdp_config.* fsdp_min_num_params fsdp_transformer_layer_cls_to_wrap disable_sequence_parallel "
     "disable_embedding_parallelization kv_size_multiplier num_local_ranks_per_step fuse_qkv recompute_causal_mask",
     "How a model is split is fixed"},
    {kNoEffect,
     "local_rank ddp_{backend,timeout,find_unused_parameters,bucket_cap_mb,broadcast_buffers,static_graph} "
     "xpu_backend tpu_num_cores tpu_metrics_debug use_mps_device use_ipex mp_parameters ray_scope",
     "They set up PyTorch's processes and devices"},
    {kNoEffect,
     "tf32 half_precision_backend fp16_backend fp16_opt_level bf16_full_eval fp16_full_eval use_autocast "
     "stochastic_rounding_enabled optimizer_use_master_weights optimizer_use_fp32_grad_acc",
     "All matmuls have `train.precision`, and master weights and gradients are fp32"},
    {kNoEffect,
     "torch_compile torch_compile_{backend,mode} torchdynamo jit_mode_eval use_liger_kernel liger_kernel_config "
     "use_cache neuron_cc_optlevel skip_cache_push",
     "They choose kernels"},
    {kNoEffect,
     "eval_delay prediction_loss_only include_inputs_for_metrics include_for_metrics eval_do_concat_batches "
     "batch_eval_metrics eval_use_gather_object use_legacy_prediction_loop predict_with_generate "
     "generation_{max_length,num_beams,config}",
     "Evaluation gives loss, perplexity and accuracy, at every interval"},
    {kNoEffect,
     "report_to run_name project trackio_{space_id,bucket_id,static_space_id} log_{level,level_replica,on_each_node} "
     "logging_{dir,first_step,nan_inf_filter} disable_tqdm debug skip_memory_metrics include_tokens_per_second "
     "include_num_input_tokens_seen enable_{throughput,mfu,efficiency}_metrics metrics_window_size",
     "Logs and metrics go to the output folder"},
    {kNoEffect,
     "push_to_hub push_to_hub_{model_id,organization,token} "
     "hub_{model_id,strategy,token,private_repo,always_push,revision}",
     "Nothing is uploaded"},

    {kRefused, "resume_from_checkpoint",
     "the Trainer's optimizer state is not read, and Trireme's own runs resume unasked", "true false",
     "remove it; to start from that checkpoint's weights, give it as --model_name_or_path"},
    {kRefused, "label_smoothing_factor", "labels are not smoothed", "0"},
    {kRefused, "neftune_noise_alpha", "no noise is added to embeddings", "0"},
    {kRefused, "adafactor optim_args optim_target_modules", "only AdamW and Lion are here", "false"},
    {kRefused, "lr_scheduler_kwargs.{warmup_type,warmup_lr_rate}", "this shape of warm-up is not here", "linear"},
    {kRefused, "split_batches accelerator_config.split_batches", "batch sizes are taken as per rank", "false",
     "remove it, and divide --per_device_train_batch_size by the ranks"},
    {kRefused, "sharded_ddp parallelism_config", "this way to give a layout is not translated", "false",
     "remove it, and set parallel.zero or parallel.tensor"},
    {kRefused, "past_index", "no state is carried from one batch to the next", "-1"},
});

}  // namespace

KeyRules argument_rules() { return kArgumentRules; }

}  // namespace trireme::import::trainer
