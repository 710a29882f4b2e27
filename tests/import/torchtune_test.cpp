#include <fmt/format.h>

#include <cmath>
#include <map>

#include "import/importing.h"
#include "job/inputs.h"
#include "model/parameters.h"

namespace trireme::test {
namespace {

// Written as the configs of today's recipes are.
constexpr const char* kConfig = R"(output_dir: out
model:
  _component_: torchtune.models.llama3_1.llama3_1_8b
tokenizer:
  _component_: torchtune.models.llama3.llama3_tokenizer
  path: away/original/tokenizer.model
checkpointer:
  _component_: torchtune.training.FullModelHFCheckpointer
  checkpoint_dir: away
  checkpoint_files: {filename_format: "model-{}-of-{}.safetensors", max_filename: "00004"}
  output_dir: ${output_dir}
dataset:
  _component_: torchtune.datasets.alpaca_cleaned_dataset
  split: train[:95%]
dataset_val:
  _component_: torchtune.datasets.alpaca_cleaned_dataset
  split: train[95%:]
optimizer: {_component_: torch.optim.AdamW, lr: 2e-5, fused: True}
loss: {_component_: torchtune.modules.loss.LinearCrossEntropyLoss}
batch_size: 2
gradient_accumulation_steps: 4
epochs: 1
device: cuda
dtype: bf16
)";

class Torchtune : public Importing {
 protected:
  static fs::path files() { return golden("import/torchtune"); }
  static Words tiny_job(const std::string& command) {
    return {command, (files() / "recipe.yaml").string(), "root=" + files().string()};
  }
  static Json expected() { return Json::read(files() / "expected.json", "unused"); }
  static Words overrides_of(const std::string& variant) {
    Words words;
    for (const Json& word : expected()[variant]["overrides"].items()) words.push_back(word.string());
    return words;
  }
};

TEST_F(Torchtune, TrainsAsItsRecipesDo) {
  for (const std::string& variant : expected().keys()) {
    SCOPED_TRACE(variant);
    ASSERT_TRUE(run(tiny_job("train") + overrides_of(variant) + Words{"output_dir=" + variant}).exited(0));
    expect_same_training(expected()[variant], variant);
  }

  folder_.write("printed/job.yaml", run(tiny_job("import") + overrides_of("chat")).out);
  ASSERT_TRUE(run({"train", "printed/job.yaml"}).exited(0));
  EXPECT_EQ(weights(), weights("chat"));
}

TEST_F(Torchtune, ABatchIsPerRankAndAFusedOptimizerGoesWithOffload) {
  const Words halves = {"gradient_accumulation_steps=1", "--ranks=2", "fsdp_cpu_offload=True", "optimizer.fused=True",
                        "enable_activation_checkpointing=True"};
  ASSERT_TRUE(run(tiny_job("train") + overrides_of("alpaca") + halves).exited(0));
  expect_same_training(expected()["alpaca"], "out");
}

TEST_F(Torchtune, BuildersHaveThePublishedSizes) {
  const std::map<std::string, int64_t> sizes = {
      {"llama2.llama2_7b", 6'738'415'616},     {"llama3_1.llama3_1_8b", 8'030'261'248},
      {"llama3_2.llama3_2_1b", 1'235'814'400}, {"llama3_3.llama3_3_70b", 70'553'706'496},
      {"mistral.mistral_7b", 7'241'732'096},   {"qwen2_5.qwen2_5_0_5b", 494'032'768},
      {"qwen3.qwen3_0_6b_base", 596'049'920},  {"qwen3.qwen3_32b", 32'762'123'264}};
  for (const auto& [builder, size] : sizes) {
    const Imported job = imported(kConfig, {"model=torchtune.models." + builder});
    EXPECT_EQ(ParameterTable(Inputs(job.job, {}, Inputs::Use::kPlan).architecture(), 1).parameter_count(), size)
        << builder;
  }
}

TEST_F(Torchtune, PlansWithNoFilesAndSaysHowToSwapThemIn) {
  folder_.write("job.yaml", kConfig);
  EXPECT_EQ(run({"plan", "job.yaml", "--ranks=8", "--json"}).json()["parameters"].integer(), 8'030'261'248);
  EXPECT_TRUE(mentions(translated(kConfig)["data.train"], {"hf://datasets/yahma/alpaca-cleaned#train"}));
  EXPECT_TRUE(refused(kConfig, {"dataset.source=./absent"}, {"absent", "dataset.source=json", "data.train=FILE"}));

  const std::string model = (files() / "model").string();
  const Words train = {"train", "job.yaml", "device=cpu", "data.train=" + (files() / "rows.jsonl").string()};
  EXPECT_TRUE(run(train + Words{"checkpointer.checkpoint_dir=" + model, "tokenizer.path=" + model})
                  .exited(2, {"blocks 32 against 2", "model.source=" + model}));
  EXPECT_TRUE(run(train + Words{"model.source=" + model}).exited(0, {"the tokenizer is that of model.source"}));
  EXPECT_EQ(events("step").size(), 2);
}

TEST_F(Torchtune, TranslatesLayoutValidationAndPacking) {
  auto job = translated(kConfig,
                        {"tensor_parallel_dim=2", "data_parallel_replicate_dim=2", "run_val_every_n_steps=7",
                         "dataset.packed=True", "tokenizer.max_seq_len=100", "repo_id=a/b"},
                        8);
  EXPECT_EQ(job["train.batch"], "3200tok");
  EXPECT_EQ(job["parallel.shard_group"], "2");
  EXPECT_EQ(job["eval.every"], "7ba");
  EXPECT_EQ(job["data.train_rows"], "\":95%\"");
  EXPECT_EQ(job["data.eval_rows"], "\"95%:\"");
  EXPECT_EQ(job["optimizer.weight_decay"], "0.01");
  EXPECT_EQ(job["train.clip_norm"], "null");

  const auto set = [](const char* kind, const char* file) {
    return fmt::format("{{_component_: torchtune.datasets.{}_dataset, source: json, data_files: {}}}", kind, file);
  };
  job = translated(kConfig, {fmt::format("dataset=[{}, {}]", set("alpaca", "a.json"), set("instruct", "b.json"))});
  EXPECT_TRUE(mentions(job["data.train"], {(folder_ / "a.json").string(), "Below is", (folder_ / "b.json").string()}));
}

TEST_F(Torchtune, ALoggerIsToldWhereTheMetricsAre) {
  EXPECT_TRUE(mentions(notices(kConfig, {"metric_logger._component_=torchtune.training.metric_logging.WandBLogger"}),
                       {"names WandBLogger", "metrics.jsonl"}));
}

TEST_F(Torchtune, TakesTheDefaultsOfRelease02) {
  auto job =
      translated(kConfig, {"checkpointer=torchtune.utils.FullModelHFCheckpointer",
                           "model=torchtune.models.llama3.lora_llama3_8b", "model.lora_attn_modules=[output_proj]"});
  EXPECT_EQ(job["data.max_length"], "512");
  EXPECT_EQ(job["train.loss_group"], "2");
  EXPECT_TRUE(mentions(job["model.lora"], {"dropout: 0.05", "[\"o_proj\"]"}));
}

TEST_F(Torchtune, TakesTheConfigOfADpoRecipe) {
  const Words dpo = {"loss=torchtune.rlhf.loss.DPOLoss", "loss.beta=0.05", "loss.label_smoothing=0"};
  folder_.write("pairs.jsonl", R"({"question": "Why?", "response_j": "So.", "response_k": "No idea."})");
  const Words paired = {
      "dataset={_component_: torchtune.datasets.stack_exchange_paired_dataset, source: json, data_files: pairs.jsonl}",
      "batch_size=1", "gradient_accumulation_steps=1"};
  const Outcome shown = run(tiny_job("data") + dpo + paired);
  ASSERT_TRUE(shown.exited(0));
  EXPECT_TRUE(mentions(shown.out, {"Why?", "So.<|eot_id|>", "No idea.<|eot_id|>"}));
  EXPECT_EQ(shown.out.find("<|end_of_text|>"), std::string::npos) << "torchtune masks it";
  ASSERT_TRUE(run(tiny_job("train") + dpo + paired).exited(0));
  EXPECT_NEAR(events("step").front()["loss"].number(), std::log(2), 1e-5);
  EXPECT_GT(events("step").back()["margin"].number(), 0);
  EXPECT_TRUE(mentions(read_file(folder_ / "out/job.yaml"), {"beta: 0.05"}));

  EXPECT_TRUE(
      refused(kConfig, dpo + Words{"ref_checkpointer.checkpoint_dir=other"}, {"needs preferences", "another folder"}));
}

TEST_F(Torchtune, TakesQloraAnAdapterOnTheHeadAndEightBitAdam) {
  const auto values =
      translated(kConfig, {"model=torchtune.models.llama3.qlora_llama3_8b", "model.lora_attn_modules=[q_proj]",
                           "model.apply_lora_to_output=True", "optimizer=bitsandbytes.optim.PagedAdamW8bit"});
  EXPECT_EQ(values.at("model.quantize"), "nf4");
  EXPECT_TRUE(mentions(values.at("model.lora"), {"lm_head"}));
  EXPECT_EQ(values.at("optimizer.state_dtype"), "bf16");
}

TEST_F(Torchtune, RefusesWhatWouldTrainSomethingElse) {
  EXPECT_TRUE(refused(kConfig,
                      {"model=torchtune.models.llama3.qlora_llama3_8b", "model.lora_attn_modules=[q_proj]",
                       "model.use_dora=True", "optimizer=torch.optim.SGD", "dtype=fp16",
                       "loss=torchtune.rlhf.loss.RSOLoss", "dataset.filter_fn=mine.keep", "data.trian=x"},
                      {"model.use_dora=False", "optimizer=torch.optim.AdamW", "dtype=bf16", "RSOLoss",
                       "dataset.filter_fn", "data.trian"}));
  EXPECT_TRUE(refused(kConfig, {"model=torchtune.models.gemma2.gemma2_2b"}, {"gemma2_2b", "Gemma's"}));
  EXPECT_TRUE(
      refused(kConfig,
              {"checkpointer=torchtune.training.FullModelMetaCheckpointer", "checkpointer.checkpoint_dir=/m/original",
               "checkpointer.checkpoint_files=[consolidated.00.pth]"},
              {"/m/original/consolidated.00.pth", "model.source=/m"}));
  EXPECT_TRUE(refused(kConfig, {"tokenizer.max_seq_len=64", "dataset.max_seq_len=32"}, {"at 32 tokens", "at 64"}));
  EXPECT_TRUE(refused(kConfig, {"data_parallel_shard_dim=4"}, {"4 shards", "2 ranks"}, 2));
}

}  // namespace
}  // namespace trireme::test
