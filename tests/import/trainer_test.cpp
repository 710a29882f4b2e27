#include <gtest/gtest.h>

#include <sstream>

#include "import/importing.h"

namespace trireme::test {
namespace {

using Values = std::map<std::string, std::string>;

Words words(const std::string& line) {
  Words all;
  std::istringstream stream(line);
  for (std::string word; stream >> word;) all.push_back(word);
  return all;
}

// A launch script's flags: a model, data and `more`.
Words flags(const std::string& more) { return words("-- --model_name_or_path org/model --data_path a.json " + more); }

constexpr const char* kZero3 = R"({
  "train_batch_size": "auto",
  "train_micro_batch_size_per_gpu": "auto",
  "gradient_accumulation_steps": "auto",
  "gradient_clipping": "auto",
  "fp16": {"enabled": "auto", "loss_scale": 0},
  "optimizer": {"type": "AdamW", "params": {"lr": "auto", "betas": "auto", "eps": "auto", "weight_decay": "auto"}},
  "scheduler": {"type": "WarmupDecayLR", "params": {
    "warmup_min_lr": "auto", "warmup_max_lr": "auto", "warmup_num_steps": "auto", "total_num_steps": "auto"}},
  "zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu", "pin_memory": true},
                        "offload_param": {"device": "cpu"}, "sub_group_size": 1e9, "reduce_bucket_size": "auto"}
})";

constexpr const char* kFixed = R"({
  "train_batch_size": 32,
  "train_micro_batch_size_per_gpu": 4,
  "gradient_clipping": 0.5,
  "bf16": {"enabled": true},
  "optimizer": {"type": "Adam", "params": {"lr": 3e-5, "betas": [0.8, 0.95]}},
  "scheduler": {"type": "WarmupLR", "params": {"warmup_max_lr": "auto", "warmup_num_steps": 50}},
  "zero_optimization": {"stage": 2}
})";

class Trainer : public Importing {
 protected:
  void expect_values(const std::string& file, const Words& given, const Values& wanted, int ranks = 1) const {
    const Values values = translated(file, given, ranks);
    for (const auto& [key, value] : wanted) EXPECT_EQ(values.contains(key) ? values.at(key) : "?", value) << key;
  }

  void copy_goldens() const { fs::copy(golden("import/trainer"), folder_.path(), fs::copy_options::recursive); }

  static Words flags_of(const Json& run) {
    Words all = {"--"};
    for (const Json& flag : run["flags"].items()) all.push_back(flag.string());
    return all + words("--output_dir out --save_strategy no");
  }

  const Json expected_ = Json::read(golden("import/trainer/expected.json"), "run tools/make_trainer_goldens.py");
};

TEST_F(Trainer, TrainsAsTheTrainerAndDeepSpeedDo) {
  copy_goldens();
  ASSERT_EQ(expected_.keys().size(), 14);
  for (const std::string& name : expected_.keys()) {
    SCOPED_TRACE(name);
    ASSERT_TRUE(run(Words{"train", "--overwrite"} + flags_of(expected_[name])).exited(0));
    expect_same_training(expected_[name], "out");
  }
}

TEST_F(Trainer, TheImportedJobTrainsTheSameOnTwoRanks) {
  copy_goldens();
  const Json golden_run = expected_["deepspeed_decay"];
  const Outcome printed =
      run(Words{"import", "ds_decay.json"} + flags_of(golden_run) + words("--gradient_accumulation_steps 1"));
  ASSERT_TRUE(printed.exited(0));
  EXPECT_TRUE(mentions(printed.out, {"WarmupDecayLR overrides --lr_scheduler_type 'cosine'", "2/rank"}));
  folder_.write("printed/job.yaml", printed.out);
  ASSERT_TRUE(run({"train", "printed/job.yaml", "--ranks", "2"}).exited(0));
  expect_same_training(golden_run, "out");
}

TEST_F(Trainer, ReadsFlagsInEveryFormOfTheParser) {
  expect_values("",
                flags("--learning-rate=1e-3 --bf16 --gradient_checkpointing yes --max_steps -1 --weight_dec 0.25 "
                      "--seed 1 --seed 2 --report_to wandb tensorboard --no_average_tokens_across_devices --no_cuda "
                      "--save_total_limit None --overwrite_output_dir --per_device_train_batch_size 3"),
                {{"optimizer.lr", "0.001"},
                 {"train.precision", "bf16"},
                 {"parallel.recompute", "full"},
                 {"train.duration", "3ep"},
                 {"optimizer.weight_decay", "0.25"},
                 {"train.seed", "2"},
                 {"train.loss_group", "3"},
                 {"train.batch", "6"},
                 {"train.device", "cpu"},
                 {"checkpoint.keep", "null"}},
                2);
}

TEST_F(Trainer, NamesEveryBadFlagAtOnce) {
  EXPECT_TRUE(
      refused("",
              words("-- train.py --warmup 3 --output_dir --learning_rate fast --bf16 maybe --seed 1 2 "
                    "--lerning_rate 1 --label_smoothing_factor 0.1 --optim adafactor --fp16 "
                    "--deepspeed absent.json --no_log_on_each_node 1 --max_length 8 --max_seq_length 9"),
              {"'train.py' is not a flag", "--warmup_ratio or --warmup_steps", "--output_dir: it has no value",
               "'fast'", "'maybe'", "--seed: [1, 2]", "did you mean --learning_rate", "not smoothed",
               "--optim adamw_torch", "--fp16 false --bf16 true", "absent.json", "takes no value",
               "--max_length: '8' contradicts --max_seq_length '9'", "model.source=FOLDER", "data.train=FILE"}));
}

TEST_F(Trainer, TakesTheTrainersDefaults) {
  expect_values("", flags(""),
                {{"train.batch", "8"},
                 {"train.precision", "fp32"},
                 {"train.clip_norm", "1"},
                 {"train.seed", "42"},
                 {"optimizer.lr", "5.0e-05"},
                 {"optimizer.decay", "matrices"},
                 {"schedule.name", "linear"},
                 {"data.max_length", "512"},
                 {"eval.every", "null"},
                 {"checkpoint.every", "500ba"}});
}

TEST_F(Trainer, TakesArgumentsFromAFile) {
  folder_.write("ds.json", kZero3);
  const std::string file =
      "model_name_or_path: org/model\ndata_path: a.json\nlearning_rate: 1e-4\ndeepspeed: ds.json\n";
  expect_values(
      file, words("deepspeed.zero_optimization.stage=2 seed=7 -- --learning_rate 0.5"),
      {{"optimizer.lr", "0.5"}, {"parallel.zero", "2"}, {"parallel.offload", "optimizer"}, {"train.seed", "7"}});
  EXPECT_TRUE(refused(file + "neftune_noise_alpha: 5\n", {}, {"job.yaml:5: --neftune_noise_alpha"}));
}

TEST_F(Trainer, FillsAutoFromTheFlags) {
  const Words given = flags(
      "--bf16 True --per_device_train_batch_size 2 --gradient_accumulation_steps 2 "
      "--warmup_ratio 0.03 --lr_scheduler_type cosine --deepspeed elsewhere/ds.json");
  expect_values(kZero3, given,
                {{"train.batch", "128"},
                 {"train.precision", "bf16"},
                 {"parallel.zero", "3"},
                 {"parallel.offload", "all"},
                 {"optimizer.decay", "all"},
                 {"schedule.name", "linear"},
                 {"schedule.warmup", "0.03dur"},
                 {"schedule.warmup_shape", "log"}},
                32);
  expect_values(kZero3, Words{"~scheduler"} + given, {{"schedule.name", "cosine"}, {"schedule.lag", "0"}});
}

TEST_F(Trainer, ImportsAJsonAloneAsFarAsItGoes) {
  expect_values(kFixed, {},
                {{"train.batch", "32"},
                 {"train.clip_norm", "0.5"},
                 {"train.precision", "bf16"},
                 {"optimizer.lr", "3.0e-05"},
                 {"optimizer.betas", "[0.8, 0.95]"},
                 {"schedule.name", "constant"},
                 {"schedule.warmup", "50ba"}},
                2);
  EXPECT_TRUE(mentions(notices(kZero3, {}), {"no flags were given", "--learning_rate"}));
  EXPECT_TRUE(refused(kZero3, {}, {"--model_name_or_path: it is not set", "--data_path: it is not set"}));
}

TEST_F(Trainer, NamesBothSidesOfAContradiction) {
  constexpr const char* kBatches =
      "job.yaml:3: deepspeed.train_micro_batch_size_per_gpu: '4' contradicts --per_device_train_batch_size '2'";
  EXPECT_TRUE(refused(kFixed,
                      flags("--per_device_train_batch_size 2 --max_grad_norm 1 --bf16 false --learning_rate 1e-4 "
                            "--adam_beta2 0.99 --warmup_steps 10 --fsdp full_shard --zero_1"),
                      {kBatches, "'0.5' contradicts --max_grad_norm '1'", "'true' contradicts --bf16 'false'",
                       "'3e-5' contradicts --learning_rate '1e-4'", "'0.95' contradicts --adam_beta2 '0.99'",
                       "'50' contradicts --warmup_steps '10'", "--fsdp: 'full_shard' contradicts", "--zero_1"}));
  const Words twice = flags("--gradient_accumulation_steps 2");
  EXPECT_TRUE(refused(kFixed, twice, {"job.yaml:2", "'32' is not 16", "2 data-parallel ranks"}, 2));
  expect_values(kFixed, twice, {{"train.batch", "32"}}, 4);
  expect_values(kFixed, twice + words("--tensor_parallel_size 2"), {{"train.batch", "32"}}, 8);
  EXPECT_TRUE(refused(kFixed, flags("--gradient_accumulation_steps 3"), {"'32' is not a multiple of 12"}, 0));
  folder_.write("other.json", kZero3);
  EXPECT_TRUE(refused(kFixed, flags("--deepspeed other.json"), {"'other.json' and 'job.yaml' are different"}));
}

TEST_F(Trainer, SaysWhichFlagsDeepSpeedNeverSaw) {
  const Words given = Words{"~gradient_clipping"} + flags("--weight_decay 0.1 --max_grad_norm 2");
  expect_values(kFixed, given, {{"optimizer.weight_decay", "0"}, {"train.clip_norm", "null"}});
  EXPECT_TRUE(mentions(notices(kFixed, given), {"--weight_decay '0.1' is not used", "gradients are not clipped"}));
}

TEST_F(Trainer, RefusesWhatDeepSpeedDoesOtherwise) {
  EXPECT_TRUE(refused(kZero3,
                      words("fp16.enabled=true optimizer.type=Lamb scheduler.type=OneCycle amp.enabled=true "
                            "zero_optimization.zero_quantized_weights=true deepspeed.zero_optimization.stag=1") +
                          flags(""),
                      {"deepspeed.fp16.enabled=false", "'Lamb'", "'OneCycle'", "deepspeed.amp.enabled",
                       "zero_quantized_weights", "did you mean deepspeed.zero_optimization.stage"}));
  EXPECT_TRUE(refused(kFixed, words("optimizer.params.adam_w_mode=false optimizer.params.weight_decay=0.1") + flags(""),
                      {"adds the weight decay to the gradient"}));
}

TEST_F(Trainer, TranslatesFsdpAndNeuronLayouts) {
  expect_values("", flags("--fsdp") + Words{"full_shard auto_wrap offload"},
                {{"parallel.zero", "3"}, {"parallel.offload", "all"}});
  folder_.write("fsdp.json", R"({"fsdp_activation_checkpointing": true, "fsdp_backward_prefetch": "BACKWARD_PRE"})");
  expect_values("", flags("--fsdp shard_grad_op auto_wrap --fsdp_config fsdp.json"),
                {{"parallel.zero", "2"}, {"parallel.recompute", "full"}});
  expect_values("", flags(R"(--fsdp --fsdp_config {"reshard_after_forward":false})"), {{"parallel.zero", "2"}});
  expect_values("",
                flags("--tensor_parallel_size 8 --pipeline_parallel_size 2 --zero_1 --per_device_train_batch_size 1 "
                      "--gradient_accumulation_steps 16 --pipeline_parallel_num_microbatches 4"),
                {{"parallel.tensor", "8"}, {"parallel.pipeline", "2"}, {"parallel.zero", "1"}, {"train.batch", "64"}},
                64);
}

TEST_F(Trainer, TranslatesIntervals) {
  expect_values("",
                flags("--eval_data_path b.json --evaluation_strategy steps --logging_steps 20 --save_steps 0.25 "
                      "--save_total_limit 3 --load_best_model_at_end --eval_on_start"),
                {{"eval.every", "20ba"},
                 {"eval.first", "true"},
                 {"metrics.print_every", "20ba"},
                 {"checkpoint.every", "0.25dur"},
                 {"checkpoint.keep", "3"},
                 {"checkpoint.keep_best", "true"}});
}

TEST_F(Trainer, LoggersAreToldWhereTheMetricsAre) {
  EXPECT_TRUE(mentions(notices(kZero3, Words{"deepspeed.tensorboard.enabled=true"} + flags("--report_to mlflow")),
                       {"mlflow and deepspeed.tensorboard", "metrics.jsonl"}));
  EXPECT_FALSE(mentions(notices("", flags("--report_to none")), {"logger"}));
}

TEST_F(Trainer, TranslatesAdapters) {
  const Values values = translated("", flags("--lora_r 4 --lora_alpha 12 --lora_target_modules k_proj,o_proj"));
  EXPECT_TRUE(mentions(values.at("model.lora"), {"rank: 4", "alpha: 12", "k_proj", "o_proj"}));
  EXPECT_EQ(values.at("model.pad_token"), "null");
  expect_values("", flags("--use_lora False --lora_r 4"), {{"model.lora", "null"}});
  EXPECT_TRUE(mentions(translated("", words("-- --stage sft --lora_rank 32")).at("model.lora"), {"alpha: 64", "all"}));
}

TEST_F(Trainer, AsksForTheFileOfADataSetOnTheHub) {
  const Words given = words("-- --model_name_or_path gpt2 --dataset_name wikitext --dataset_config_name raw --do_eval");
  EXPECT_TRUE(refused("", given, {"--dataset_name", "data.train=FILE", "data.eval=FILE"}));
  EXPECT_EQ(imported("", given).obstacles.size(), 2);
  EXPECT_TRUE(imported("", words("data.train=a.txt data.eval=b.txt") + given).obstacles.empty());
}

TEST_F(Trainer, MakesTheSamplesThatLlamaFactoryMakes) {
  copy_goldens();
  const Json cases = Json::read(golden("import/trainer/llama_factory.json"), "run tools/make_llama_factory_goldens.py");
  ASSERT_FALSE(cases.keys().empty());
  for (const std::string& options : cases.keys()) {
    SCOPED_TRACE(options);
    const Outcome outcome =
        run(words("data --json -- --model_name_or_path model --stage sft --dataset_dir . --dataset plain,pairs,chats " +
                  options));
    ASSERT_TRUE(outcome.exited(0));
    const std::vector<Json> samples = json_lines(outcome.out);
    const std::vector<Json> wanted = cases[options].items();
    ASSERT_EQ(samples.size(), wanted.size());
    for (size_t i = 0; i < samples.size(); ++i) {
      // As in the golden: an id that is not a target is written as -1 - id. The first is never one.
      const std::vector<Json> ids = samples[i]["input_ids"].items();
      const std::vector<Json> labels = samples[i]["labels"].items();
      std::vector<int64_t> ours;
      std::vector<int64_t> theirs;
      for (size_t at = 0; at < ids.size(); ++at)
        ours.push_back(at > 0 && labels[at].integer() >= 0 ? ids[at].integer() : -1 - ids[at].integer());
      for (const Json& id : wanted[i].items()) theirs.push_back(id.integer());
      EXPECT_EQ(ours, theirs);
    }
  }
}

TEST_F(Trainer, KnowsTrlsObjectivesByTheirFlags) {
  const Words job = words("-- --model_name_or_path org/model --train_file rows.jsonl");
  expect_values("", job + words("--beta 0.2 --loss_type ipo --precompute_ref_log_probs"),
                {{"objective.name", "dpo"},
                 {"objective.beta", "0.2"},
                 {"objective.loss", "ipo"},
                 {"optimizer.lr", "1.0e-06"},
                 {"data.max_length", "1024"},
                 {"data.long_samples", "truncate"}});
  expect_values("", Words{"objective.name=dpo"} + job, {{"optimizer.lr", "1.0e-06"}, {"data.join_rows", "null"}});
  expect_values("", job + words("--use_peft --lora_task_type SEQ_CLS"),
                {{"objective.name", "reward"}, {"optimizer.lr", "0.0001"}, {"data.long_samples", "drop"}});
  expect_values("",
                Words{"objective.name=classification"} + job +
                    words("--max_seq_length 128 --do_eval --load_best_model_at_end --metric_for_best_model f1 "
                          "--validation_file e.jsonl"),
                {{"optimizer.lr", "5.0e-05"}, {"data.long_samples", "truncate"}, {"eval.metric", "f1"}});
  const Words grpo =
      job + words("--reward_funcs accuracy_reward --num_generations 4 --max_completion_length 64 --use_vllm");
  expect_values("", grpo + words("--beta 0.04 --per_device_train_batch_size 2 --gradient_accumulation_steps 3"),
                {{"objective.name", "grpo"},
                 {"objective.reward", "final_number"},
                 {"objective.beta", "0.04"},
                 {"objective.max_tokens", "64"},
                 {"train.batch", "3"}},
                2);
  EXPECT_TRUE(refused(
      "", grpo + words("--per_device_train_batch_size 3 --temperature 0.7 --loss_type dr_grpo --reward_funcs mine.f"),
      {"3 completions", "--temperature", "dr_grpo", "objective.reward="}));
  EXPECT_TRUE(refused("", job + words("--loss_type hinge"), {"hinge", "sigmoid and ipo"}));
}

TEST_F(Trainer, TakesLlamaFactorysPreferences) {
  folder_.write("data/dataset_info.json",
                R"({"pairs": {"file_name": "pairs.jsonl", "ranking": true, "formatting": "sharegpt",
      "columns": {"messages": "conversations", "chosen": "good", "rejected": "bad"}}})");
  folder_.write("data/pairs.jsonl",
                R"({"conversations": [{"from": "human", "value": "Why?"}], )"
                R"("good": {"from": "gpt", "value": "So."}, "bad": {"from": "gpt", "value": "No."}})");
  const Words job = Words{"--", "--model_name_or_path", golden("import/trainer/model").string()} +
                    words("--stage dpo --pref_beta 0.3 --template default --dataset pairs");
  expect_values("", job, {{"objective.name", "dpo"}, {"objective.beta", "0.3"}});
  EXPECT_TRUE(mentions(run(Words{"data"} + job).out, {"Human: Why?", "So.", "No."}));
}

TEST_F(Trainer, RefusesWhatLlamaFactoryDoesOtherwise) {
  folder_.write("data/dataset_info.json",
                R"({"far": {"hf_hub_url": "org/set"}, "seen": {"columns": {"images": "i"}}})");
  EXPECT_TRUE(refused("", words("-- --model_name_or_path org/model --stage kto --template gemma --dataset far,seen"),
                      {"'kto'", "data.chat_template=FOLDER", "'far' is on a hub", "seen.columns.images"}));
  expect_values("", words("-- --stage sft --packing --cutoff_len 100 --per_device_train_batch_size 2"),
                {{"train.batch", "400tok"}}, 2);
}

TEST_F(Trainer, OverridesGoBeforeFlagsAndAreNamedAsTheSource) {
  const Words flags = {"--", "--model_name_or_path", "model", "--data_path", "rows.json", "--learning_rate", "1e-3"};
  EXPECT_TRUE(mentions(run(Words{"import", "optimizer.lr=3e-4"} + flags).out, {"lr: 0.0003  # from the command line"}));
  EXPECT_TRUE(mentions(run(Words{"import", "~learning_rate"} + flags).out, {"# the default of --learning_rate"}));
}

}  // namespace
}  // namespace trireme::test
