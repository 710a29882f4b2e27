#include <array>

#include "import/trainer/rules.h"

namespace trireme::import::trainer {
namespace {

using enum Fate;

constexpr auto kDeepSpeedRules = std::to_array<KeyRule>({
    {kTranslated, "deepspeed.{train_batch_size,train_micro_batch_size_per_gpu,gradient_accumulation_steps}",
     "`train.batch`"},
    {kTranslated, "deepspeed.gradient_clipping", "`train.clip_norm`"},
    {kTranslated,
     "deepspeed.optimizer.type deepspeed.optimizer.params.{lr,betas,eps,weight_decay,adam_w_mode,torch_adam}",
     "`optimizer.*`, for `Adam`, `AdamW` and `Lion`"},
    {kTranslated,
     "deepspeed.scheduler.type deepspeed.scheduler.params.{warmup_min_lr,warmup_max_lr,warmup_num_steps,warmup_type} "
     "deepspeed.scheduler.params.{total_num_steps,warmup_min_ratio,cos_min_ratio}",
     "`schedule.*`, for `WarmupLR`, `WarmupDecayLR` and `WarmupCosineLR`"},
    {kTranslated, "deepspeed.{bf16,bfloat16,fp16}.enabled", "`train.precision`; `fp16` is refused if it is true"},
    {kTranslated, "deepspeed.zero_optimization.{stage,mics_shard_size}", "`parallel.zero` and `parallel.shard_group`"},
    {kTranslated,
     "deepspeed.zero_optimization.offload_{optimizer,param}.device "
     "deepspeed.zero_optimization.{cpu_offload,cpu_offload_param,cpu_offload_params}",
     "`parallel.offload`, in host memory"},
    {kTranslated, "deepspeed.tensor_parallel.autotp_size", "`parallel.tensor`"},

    {kRefused, "deepspeed.zero_optimization.zero_quantized_{weights,nontrainable_weights,gradients}",
     "nothing is quantised on its way between ranks", "false"},
    {kRefused, "deepspeed.zero_optimization.zenflow", "every weight is updated at every update"},
    {kRefused, "deepspeed.optimizer.params.amsgrad", "AdamW is the plain one", "false"},
    {kRefused, "deepspeed.optimizer.params.bias_correction", "AdamW always corrects its bias", "true"},
    {kRefused, "deepspeed.scheduler.params.last_batch_iteration", "a schedule starts at its beginning", "-1"},
    {kRefused, "deepspeed.gradient_allreduce_op", "gradients are averaged", "mean"},
    {kRefused, "deepspeed.{sequence_parallel_size,data_parallel_size}", "this way to give a layout is not translated",
     "1"},
    {kRefused,
     "deepspeed.{amp,torch_autocast,curriculum_learning,data_efficiency,progressive_layer_drop,elasticity}.enabled "
     "deepspeed.{autotuning,hybrid_engine,eigenvalue,quantize_training}.enabled",
     "this feature of DeepSpeed is not here", "false auto"},
    {kRefused, "deepspeed.{compression_training,sparse_attention,weight_quantization}",
     "this feature of DeepSpeed is not here"},

    {kNoEffect,
     "deepspeed.{amp,torch_autocast,curriculum_learning,data_efficiency,progressive_layer_drop,elasticity}.* "
     "deepspeed.{autotuning,hybrid_engine,eigenvalue,quantize_training,fp16}.*",
     "They matter only where the feature is enabled"},
    {kNoEffect,
     "deepspeed.zero_optimization.{contiguous_gradients,overlap_comm,reduce_scatter,reduce_bucket_size,sub_group_size} "
     "deepspeed.zero_optimization.{allgather_partitions,allgather_bucket_size,round_robin_gradients,legacy_stage1} "
     "deepspeed.zero_optimization.{use_multi_rank_bucket_allreduce,zero_hpz_partition_size,memory_efficient_linear} "
     "deepspeed.zero_optimization.{ignore_unused_parameters,override_module_apply,leaf_module,parameter_alignment} "
     "deepspeed.zero_optimization.{mics_hierarchical_params_gather,log_trace_cache_warnings,enable_sanity_checks} "
     "deepspeed.zero_optimization.{cpu_offload_use_pin_memory,prefetch_bucket_size,param_persistence_threshold} "
     "deepspeed.zero_optimization.{max_live_parameters,max_reuse_distance,model_persistence_threshold} "
     "deepspeed.zero_optimization.stage3_{prefetch_bucket_size,param_persistence_threshold,max_live_parameters} "
     "deepspeed.zero_optimization.stage3_{max_reuse_distance,model_persistence_threshold,allgather_sequential} "
     "deepspeed.zero_optimization.stage3_{module_granularity_threshold,use_all_reduce_for_fetch_params} "
     "deepspeed.zero_optimization.offload_{optimizer,param}.* deepspeed.tensor_parallel.* "
     "deepspeed.{aio,pipeline,compile,activation_checkpointing,disable_allgather,sparse_gradients,disable_python_gc} "
     "deepspeed.{zero_allow_untested_optimizer,zero_force_ds_cpu_optimizer} deepspeed.optimizer.legacy_fusion "
     "deepspeed.optimizer.params.{foreach,fused,fp32_optimizer_states}",
     "They tune DeepSpeed's speed and memory"},
    {kNoEffect,
     "deepspeed.{bf16,bfloat16}.* "
     "deepspeed.{data_types,communication_data_type,prescale_gradients,gradient_predivide_factor}",
     "Master weights are fp32, and gradients are summed in fp32"},
    {kNoEffect,
     "deepspeed.{steps_per_print,wall_clock_breakdown,memory_breakdown,dump_state,log_level,timers,flops_profiler} "
     "deepspeed.{comms_logger,comms_config,monitor_config,tensorboard,wandb,csv_monitor,comet,_comment}",
     "Logs and metrics go to the output folder"},
    {kNoEffect,
     "deepspeed.{checkpoint,nebula} deepspeed.zero_optimization.stage3_gather_{16bit,fp16}_weights_on_model_save "
     "deepspeed.zero_optimization.{gather_16bit_weights_on_model_save,elastic_checkpoint,load_from_fp32_weights}",
     "Checkpoints are Trireme's own, and the final model is always whole"},
    {kNoEffect, "deepspeed.dataloader_drop_last", "The Trainer does not use DeepSpeed's data loader"},
});

}  // namespace

KeyRules deepspeed_rules() { return kDeepSpeedRules; }

}  // namespace trireme::import::trainer
