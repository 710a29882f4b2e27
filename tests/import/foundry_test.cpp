#include <fmt/format.h>

#include "import/importing.h"
#include "job/job_file.h"
#include "support/s3_server.h"

namespace trireme::test {
namespace {

using Keys = std::map<std::string, std::string>;

constexpr const char* kJob = R"(model: {name: hf_causal_lm, pretrained_model_name_or_path: owner/model}
tokenizer: {name: owner/model}
train_loader:
  name: finetuning
  dataset: {hf_name: json, hf_kwargs: {data_files: rows.jsonl}, split: train, max_seq_len: 128, shuffle: true}
  num_workers: 8
scheduler: {name: cosine_with_warmup, t_warmup: 10ba}
optimizer: {name: decoupled_adamw}
max_duration: 2
global_train_batch_size: 16
device_train_microbatch_size: 4
)";

class Foundry : public Importing {
 protected:
  std::string here(const std::string& name) const { return json_string((fs::current_path() / name).string()); }

  void expect_keys(const Words& overrides, const Keys& wanted, int ranks = 1, const std::string& text = kJob) const {
    Keys keys = translated(text, overrides, ranks);
    for (const auto& [key, value] : wanted) EXPECT_EQ(keys[key], value) << key;
  }

  // The words after a command, for one of the runs of tools/make_foundry_goldens.py.
  static Words words_of(const Json& run) {
    Words words = {golden("import/foundry") / run["job"].string(),
                   "variables.here=" + golden("import/foundry").string(),
                   "variables.models=" + golden("models").string()};
    for (const Json& assignment : run["overrides"].items()) words.push_back(assignment.string());
    return words;
  }
  void expect_same_run(const Json& run, const std::string& output) const {
    expect_same_training(run, output);
    const std::vector<Json> scores = events("eval", output);
    const std::vector<Json> wanted = run["eval"].items();
    ASSERT_EQ(scores.size(), wanted.size());
    for (size_t i = 0; i < scores.size(); ++i) {
      EXPECT_EQ(scores[i]["step"].integer(), wanted[i].items()[0].integer());
      EXPECT_NEAR(scores[i]["loss"].number(), wanted[i].items()[1].number(), 1e-4);
    }
  }

  Json runs_ = Json::read(golden("import/foundry/expected.json"), "");
};

TEST_F(Foundry, FinetuningAgreesWithFoundry) {
  for (const std::string& name : runs_.keys()) {
    if (!runs_[name]["weights"].string().empty()) continue;
    SCOPED_TRACE(name);
    ASSERT_TRUE(run(Words{"train"} + words_of(runs_[name]) + Words{"output=" + name}).exited(0));
    expect_same_run(runs_[name], name);
  }
}

TEST_F(Foundry, ThePrintedJobOfAnMptOnShardsAgreesWithFoundry) {
  for (const std::string name : {"mpt_tokens", "mpt_rope_text"}) {
    SCOPED_TRACE(name);
    const Outcome printed = run(Words{"import"} + words_of(runs_[name]));
    ASSERT_TRUE(printed.exited(0));
    // Foundry started from these weights, which it loaded into the model that the job describes.
    const fs::path job = folder_.write("printed.yaml", printed.out);
    folder_.write("start/config.json", read_job(job, {}).model.config);
    folder_.write("start/model.safetensors",
                  read_file(golden("models") / runs_[name]["weights"].string() / "model.safetensors"));
    ASSERT_TRUE(run({"train", job, "model.source=./start", "model.init=pretrained", "output=" + name}).exited(0));
    expect_same_run(runs_[name], name);
  }
}

TEST_F(Foundry, TwoRanksAgreeWithFoundryAndSaveWhereTheJobSays) {
  const Words saving = {"run_name=oar", "save_folder=./{run_name}/checkpoints", "device_eval_batch_size=1", "--ranks",
                        "2"};
  ASSERT_TRUE(run(Words{"train"} + words_of(runs_["pairs"]) + saving).exited(0, {"LLM Foundry", "num_workers"}));
  expect_same_run(runs_["pairs"], "oar");
  EXPECT_TRUE(fs::exists(folder_ / "oar/checkpoints/update-00000020/manifest.json"));
}

TEST_F(Foundry, WhatIsNotSaidTakesFoundrysDefaults) {
  expect_keys({}, {{"data.train", here("rows.jsonl")},
                   {"train.duration", "2ep"},
                   {"train.precision", "bf16"},
                   {"train.clip_norm", "null"},
                   {"train.microbatch_tokens", "512"},
                   {"optimizer.lr", "0.001"},
                   {"data.targets.responses", "last"},
                   {"checkpoint.every", "null"},
                   {"output", here("runs/job")}});
}

TEST_F(Foundry, PackedRowsBecomeTokensAndThatIsSaid) {
  const Words packing = {"train_loader.dataset.packing_ratio=auto", "max_duration=40sp"};
  expect_keys(packing, {{"train.batch", "2048tok"}, {"train.duration", "3ba"}});
  EXPECT_TRUE(mentions(notices(kJob, packing), {"2048 tokens", "attention stays within", "shuffle order"}));
  expect_keys({"train_loader.dataset.packing_ratio=1.0"}, {{"train.batch", "16"}});
}

TEST_F(Foundry, ShardingFollowsTheMeshAndGoesWithOneRank) {
  const Words hybrid = {"fsdp_config={sharding_strategy: _HYBRID_SHARD_ZERO2, data_parallel_replicate_degree: 2}",
                        "tp_config={strategy: ffn, tensor_parallel_degree: 2}", "device_train_microbatch_size=auto"};
  expect_keys(hybrid, {{"parallel.zero", "2"}, {"parallel.shard_group", "4"}, {"parallel.tensor", "2"}}, 16);
  expect_keys(hybrid,
              {{"parallel.shard_group", "auto"}, {"parallel.tensor", "1"}, {"train.microbatch_tokens", "auto"}});
  EXPECT_TRUE(refused(kJob, hybrid + Words{"fsdp_config.data_parallel_shard_degree=2"},
                      {"2 replicas of 2 shards", "8 data-parallel"}, 16));
}

TEST_F(Foundry, CheckpointsGoToTheJobsFolderOrBucket) {
  const Words keep = {"run_name=a", "save_num_checkpoints_to_keep=1", "save_interval=1h30m"};
  expect_keys(keep + Words{"save_folder=saved"}, {{"checkpoint.folder", here("saved")},
                                                  {"checkpoint.keep", "1"},
                                                  {"checkpoint.every", "90min"},
                                                  {"output", here("saved/a")}});
  expect_keys(keep + Words{"save_folder=s3://bucket/{run_name}"},
              {{"checkpoint.folder", R"("s3://bucket/a")"}, {"checkpoint.keep", "null"}, {"output", here("runs/a")}});
  expect_keys({"callbacks.hf_checkpointer={save_folder: hf, save_interval: 1dur, precision: bfloat16}"},
              {{"checkpoint.folder", here("hf")}, {"checkpoint.every", "1dur"}, {"export.dtype", "bf16"}});
  EXPECT_TRUE(refused(kJob, {"save_folder=oci://bucket/a"}, {"oci://bucket/a", "save_folder=s3://"}));
}

TEST_F(Foundry, OnlyWeightsAreLoadedAndNeverFromAPickle) {
  expect_keys({"load_path=s3://bucket/a", "load_weights_only=true"}, {{"train.from", R"("s3://bucket/a")"}});
  EXPECT_TRUE(refused(kJob, {"load_path=s3://bucket/a"}, {"load_weights_only=true"}));
  const Words pickle = {"load_path=oci://bucket/ep1-ba9-rank0.pt", "load_weights_only=true"};
  EXPECT_TRUE(refused(kJob, pickle, {"Composer's", "model.source=FOLDER"}));
  expect_keys(pickle, {{"train.from", here("ep1-ba9-rank0.pt")}});
  expect_keys(pickle + Words{"model.source=./converted"}, {{"train.from", "null"}, {"model.init", "pretrained"}});
}

TEST_F(Foundry, ALoadPathInTheSaveFolderResumes) {
  const Words job = Words{"train"} + words_of(runs_["pairs"]) + Words{"save_folder=saved", "scheduler.t_max=20ba"};
  const Words loading = {"load_path=saved/update-00000008"};
  EXPECT_TRUE(run(job + loading).exited(2, {"update-00000008 is not here", "load_path=null"}));
  ASSERT_TRUE(run(job + Words{"max_duration=8ba"}).exited(0));
  ASSERT_TRUE(run(job + loading).exited(0, {"resumes from the newest"}));
  expect_same_training(runs_["pairs"], "saved/finetune");
}

TEST_F(Foundry, SavesToS3AndResumesAndLoadsFromThere) {
  if (S3Server::is_skipped()) GTEST_SKIP() << S3Server::kNotInstalled;
  const S3Server server;
  const Words job = Words{"train"} + words_of(runs_["pairs"]) + Words{"scheduler.t_max=20ba"};
  const Words saving = {"run_name=oar", "save_folder=s3://bucket/{run_name}", "autoresume=true"};
  ASSERT_TRUE(run(job + saving + Words{"max_duration=8ba"}).exited(0));
  ASSERT_TRUE(run(job + saving).exited(0, {"s3://bucket/oar/update-00000008"}));
  expect_same_training(runs_["pairs"], "runs/oar");

  ASSERT_TRUE(run(job + Words{"load_path=s3://bucket/oar", "load_weights_only=true", "max_duration=1ba"}).exited(0));
  EXPECT_EQ(events("eval", "runs/finetune").front()["loss"].number(),
            events("eval", "runs/oar").back()["loss"].number());
}

TEST_F(Foundry, AHookNeedsAFileOnlyToTrain) {
  const char* hook = "train_loader.dataset.preprocessing_fn=mine:tidy";
  EXPECT_TRUE(refused(kJob, {hook}, {"data.train=FILE"}));
  EXPECT_TRUE(imported(kJob, {hook}).job.data.train.empty());
  EXPECT_TRUE(imported(kJob, {hook, "data.train=local.jsonl"}).obstacles.empty());
}

TEST_F(Foundry, AHubDataSetGoesByItsName) {
  const Imported job = imported(kJob, {"train_loader.dataset={hf_name: owner/rows, hf_kwargs: null}"});
  EXPECT_EQ(job.job.data.train, std::vector<fs::path>{"hf://datasets/owner/rows#train"});
  EXPECT_TRUE(job.obstacles.empty());
}

TEST_F(Foundry, BosIsAddedWithATokenizerThatWouldNot) {
  EXPECT_EQ(imported(kJob, {"tokenizer.kwargs.add_bos_token=true"}).job.data.tokenising.bos, "always");
  const auto sample = [&](const std::string& names) {
    folder_.write("tokenizer/tokenizer.json", read_file(golden("tokenizers/byte_level/tokenizer.json")));
    folder_.write("tokenizer/tokenizer_config.json", names);
    return run(golden_job("data") + Words{"--json", "model.tokenizer=tokenizer", "data.train=rows.jsonl",
                                          "data.bos=always", "model.init=random", "model.config.vocab_size=1000"});
  };
  folder_.write("rows.jsonl", R"({"text": "a"})");
  const std::vector<Json> ids =
      sample(R"({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>"})").json()["input_ids"].items();
  ASSERT_EQ(ids.size(), 3);
  EXPECT_EQ(ids.front().integer(), ids.back().integer());
  EXPECT_TRUE(sample(R"({"eos_token": "<|endoftext|>"})").exited(2, {"data.bos", "no bos_token"}));
}

TEST_F(Foundry, StreamsAndSeveralLoadersBecomeSets) {
  const std::string text = std::string(kJob) + R"(eval_loader:
- {label: a/b, name: text, dataset: {local: c4, split: val}}
- {label: c, name: finetuning, dataset: {hf_name: s3://bucket/rows, split: dev, preprocessing_fn: {prompt: q, response: a}}}
)";
  Keys keys =
      translated(text, {"~train_loader.dataset.hf_name", "~train_loader.dataset.hf_kwargs",
                        "train_loader.dataset.streams={x: {remote: s3://bucket/x/, local: cache, proportion: 3},"
                        " y: {local: y, split: all, proportion: 1}, z: {local: z, proportion: 0}}"});
  EXPECT_EQ(keys["data.train"],
            fmt::format(R"({{"x": {{files: "s3://bucket/x/train", weight: 3}}, "y": {{files: {}, weight: 1}}}})",
                        here("y/all")));
  EXPECT_TRUE(mentions(keys["data.eval"], {R"("a_b": )" + here("c4/val"), "s3://bucket/rows/dev.", R"(prompt: "q")"}));
}

TEST_F(Foundry, OverridesOfTheConfigAndAdaptersCarryOver) {
  Keys keys =
      translated(kJob, {"model.config_overrides={max_seq_len: 9, attn_config: {attn_impl: flash}, rope_theta: 5}",
                        "model.peft_config={r: 4, peft_type: LORA, modules_to_save: [norm]}"});
  EXPECT_EQ(keys["model.config"], R"({"rope_theta":5})");
  EXPECT_TRUE(mentions(keys["model.lora"], {"rank: 4, alpha: 8", R"(["q_proj", "v_proj"])"}));
  EXPECT_EQ(keys["model.freeze"], R"(["!*norm"])");
}

TEST_F(Foundry, LoggersAreToldWhereTheMetricsAre) {
  EXPECT_TRUE(mentions(notices(kJob, {"loggers={wandb: {}, mlflow: {experiment_name: a}}"}),
                       {"wandb and mlflow", "metrics.jsonl", "tensorboard/"}));
}

TEST_F(Foundry, OldVariablesAnchorsAndMcliJobsAreTaken) {
  expect_keys({}, {{"train.seed", "3"}}, 1, std::string(kJob) + "mine: &mine {a: 1}\nluck: 3\nseed: ${luck}\n");
  std::string text =
      "command: |\n  composer train.py /mnt/config/parameters.yaml \\\n    seed=5 || exit\nparameters:\n ";
  for (const char c : std::string_view(kJob)) text += c == '\n' ? "\n " : std::string(1, c);
  expect_keys({}, {{"train.seed", "5"}, {"train.batch", "16"}}, 1, text);
}

TEST_F(Foundry, AllThatWouldChangeTheTrainingIsRefusedAtOnce) {
  const std::string text = std::string(kJob) + R"(precision: amp_fp16
algorithms: {alibi: {}, gradient_clipping: {clipping_type: value, clipping_threshold: 1}}
callbacks: {layer_freezing: {layer_names: [a]}}
save_intervl: 1ba
)";
  EXPECT_TRUE(refused(text, {"optimizer.name=decoupled_lionw_8b", "max_duration=3iter"},
                      {"job.yaml:12: precision", "precision=amp_bf16", "job.yaml:13: algorithms.alibi", "'value'",
                       "job.yaml:14: callbacks.layer_freezing", "did you mean save_interval",
                       "optimizer.name=decoupled_lionw", "'3iter' is not a time"}));
}

}  // namespace
}  // namespace trireme::test
