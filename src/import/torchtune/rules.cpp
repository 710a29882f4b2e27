#include <array>

#include "import/torchtune/sections.h"

// A data set's keys stand under `dataset`, under `dataset_val`, or in a list under either.
#define SET "{dataset,dataset_val}{.,.*.}"

namespace trireme::import::torchtune {
namespace {

using enum Fate;

constexpr auto kRules = std::to_array<KeyRule>({
    {kTranslated, "model._component_",
     "`model.config`, for the builders of Llama 2 to 3.3, Code Llama, Mistral and Qwen2 to 3; with `lora_`, "
     "`model.lora` too"},
    {kTranslated,
     "model.{vocab_size,num_layers,num_heads,num_kv_heads,embed_dim,intermediate_dim,head_dim,max_seq_len} "
     "model.{attn_dropout,norm_eps,rope_base,scale_factor,tie_word_embeddings} "
     "model.{q_proj_bias,k_proj_bias,v_proj_bias,q_norm,k_norm}",
     "`model.config`"},
    {kTranslated, "model.{lora_attn_modules,apply_lora_to_mlp,apply_lora_to_output,lora_rank,lora_alpha,lora_dropout}",
     "`model.lora`"},
    {kTranslated, "model.quantize_base", "`model.quantize`, as does a builder with `qlora_`"},
    {kTranslated, "save_adapter_weights_only", "`export.lora`"},
    {kTranslated, "checkpointer.{_component_,checkpoint_dir,checkpoint_files}", "`model.source`"},
    {kTranslated, "tokenizer.{path,merges_file,special_tokens_path}", "`model.tokenizer`"},
    {kTranslated, "tokenizer.{_component_,prompt_template,eos_token}",
     "`data.chat_template` and the special tokens, for the tokenizers of Llama, Mistral and Qwen"},
    {kTranslated, "tokenizer.{max_seq_len,truncation_type} " SET "max_seq_len",
     "`data.max_length`, `data.long_samples` and `data.cut_end`"},
    {kTranslated, SET "{source,data_files,data_dir,name,subset,revision,split,sample_by}",
     "`data.train` or `data.eval`, and a slice of their rows"},
    {kTranslated,
     SET "{_component_,template,column,add_eos,conversation_column,conversation_style} " SET
         "{train_on_input,masking_strategy,new_system_prompt} " SET
         "column_map.{instruction,input,output,conversations,prompt,chosen,rejected}",
     "`data.template.row` or `data.columns.text`, for the Alpaca, instruct, chat, preference and text-completion sets "
     "and those "
     "built on them"},
    {kTranslated, "batch_size gradient_accumulation_steps " SET "packed", "`train.batch`, per rank"},
    {kTranslated, "epochs max_steps_per_epoch", "`train.duration` and `train.epoch_updates`"},
    {kTranslated, "shuffle seed", "`data.shuffle` and `train.seed`"},
    {kTranslated, "optimizer.{_component_,lr,betas,eps,weight_decay}",
     "`optimizer.*`, for AdamW in its plain, paged, low-bit and offloaded forms, and Adam without decay"},
    {kTranslated, "lr_scheduler.{_component_,num_warmup_steps,num_cycles}", "`schedule.*`"},
    {kTranslated, "loss.{_component_,beta} ref_checkpointer.checkpoint_dir",
     "`objective.*` for `DPOLoss`; the three cross-entropy losses are Trireme's own"},
    {kTranslated, "clip_grad_norm", "`train.clip_norm`"},
    {kTranslated, "run_val_every_n_steps batch_size_val", "`eval.every` and `eval.batch`"},
    {kTranslated, "device dtype", "`train.device`, `train.precision` and `export.dtype`"},
    {kTranslated, "enable_activation_checkpointing ac_mode", "`parallel.recompute`, which is otherwise `auto`"},
    {kTranslated, "fsdp_cpu_offload fsdp.cpu_offload", "`parallel.offload: all`, with a fused optimizer too"},
    {kTranslated, "tensor_parallel_dim data_parallel_{shard,replicate}_dim",
     "`parallel.tensor` and `parallel.shard_group`"},
    {kTranslated, "output_dir checkpointer.output_dir", "`output`; the first, if there are both"},
    {kTranslated, "save_every_n_steps checkpointer.keep_last_n_checkpoints enable_async_checkpointing",
     "`checkpoint.*`"},
    {kTranslated, "log_every_n_steps log_peak_memory_stats", "`metrics.speed_window` and `metrics.memory`"},

    {kRefused, "model.use_dora", "DoRA's learned magnitudes are not computed here", "false",
     "train plain LoRA with model.use_dora=False"},
    {kRefused, "resume_from_checkpoint", "torchtune's recipe state is a pickle, which is not read", "false",
     "add resume_from_checkpoint=False; the same command resumes a run of Trireme's by itself"},
    {kRefused, "checkpointer.adapter_checkpoint", "torchtune's own form of an adapter is not read", "",
     "add checkpointer.adapter_checkpoint=None, and give the folder of its PEFT form with model.source=FOLDER"},
    {kRefused, "resize_token_embeddings", "the embedding grows only for tokens that the job names", "false",
     "add resize_token_embeddings=False, and list them in model.added_tokens"},
    {kRefused, SET "filter_fn", "it is a Python function", "", "filter the rows beforehand, and remove it"},
    {kRefused, SET "{image_dir,image_tag} " SET "column_map.image", "images are not read"},
    {kRefused, SET "chat_format", "the chat formats of torchtune 0.2 are not reproduced", "",
     "remove it, and name the same format in tokenizer.prompt_template"},
    {kRefused, "collate_fn", "it is a Python function", "torchtune.data.padded_collate_sft"},
    {kRefused, "datasets dataloader", "they belong to the multi-dataset vision recipe"},
    {kRefused, "optimizer.{amsgrad,maximize}", "AdamW is computed only in its usual form", "false"},
    {kRefused, "loss.label_smoothing", "labels are not smoothed", "0"},
    {kRefused, "loss.{ignore_index,reduction,weight}", "the loss is the plain mean over the targets", "-100 mean"},
    {kRefused, "context_parallel_dim", "a sample is split only by tensor parallelism", "1",
     "add context_parallel_dim=1 and raise tensor_parallel_dim by that factor, which keeps the batch"},
    {kRefused, "enable_fp8_training", "matmuls are computed in bf16 or fp32", "false", "add enable_fp8_training=False"},
    {kRefused, "quantizer", "quantisation-aware training is not computed here", "",
     "add quantizer=None to train without it"},
    {kRefused, "teacher_model kd_loss", "distillation is not computed here", "",
     "add teacher_model=None kd_loss=None to train on the data alone"},
    {kRefused, "policy_model grpo_samples", "the recipes for PPO and GRPO hold their rewards as Python or as models",
     "", "write a job for GRPO, as docs/objectives.md describes"},
    {kRefused, "early_exit_loss layer_dropout", "every sample goes through all the blocks"},

    {kNoEffect,
     "checkpointer.{model_type,safe_serialization,recipe_checkpoint} tokenizer.bpe_cache_size "
     "ref_checkpointer.{_component_,checkpoint_files,model_type,safe_serialization,recipe_checkpoint,output_dir}",
     "Trireme reads and writes these files in its own way"},
    {kNoEffect, SET "{num_proc,cache_dir,keep_in_memory,trust_remote_code,token,split_across_pack}",
     "Trireme reads the files itself, and packs whole samples"},
    {kNoEffect,
     "compile optimizer_in_bwd optimizer.{fused,foreach,capturable,offload_gradients} "
     "loss.{num_output_chunks,mask_ignored_tokens} cudnn_deterministic_mode",
     "The optimizer is always fused, and the loss always chunked"},
    {kNoEffect,
     "enable_activation_offloading activation_offloading_use_streams ac_option custom_sharded_layers "
     "memory_efficient_fsdp_wrap fsdp_reshard_after_forward fsdp.{sharding_strategy,reshard_after_forward} "
     "tensor_parallel_plan low_cpu_ram",
     "They change only memory and speed, which the plan chooses"},
    {kNoEffect, "lr_scheduler.{num_training_steps,last_epoch}", "The recipes replace them"},
    {kNoEffect, "metric_logger log_level profiler", "`metrics.jsonl` has every update, and `logs/` the rest"},
    {kNoEffect, "*", "The recipes ignore any other top-level key, such as milabench's `repo_id`"},
});

}  // namespace

KeyRules rules() { return kRules; }

}  // namespace trireme::import::torchtune
