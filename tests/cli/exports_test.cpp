// What a run ships is what it trained. tools/check_exports.py holds the same to Transformers and PEFT.

#include <fmt/format.h>

#include <csignal>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/program.h"
#include "cli/tensor_values.h"
#include "store/weight_files.h"
#include "train/run_folder.h"

namespace trireme::test {
namespace {

class Exports : public Program {
 protected:
  // The golden job on a copy of a golden model, which a test may change.
  Words job(const std::string& command, const std::string& model, const std::string& output = "out") const {
    if (!fs::exists(folder_ / "base")) fs::copy(golden("models") / model, folder_ / "base");
    Words words = golden_job(command, output) + Words{"model.source=base"};
    if (model != "bert") return words;
    const std::string rows = golden("models/masked.jsonl").string();
    return words + Words{"data.train=" + rows, "data.eval=" + rows};
  }

  double loss_of(const std::string& source, const std::string& model, const Words& more = {}) const {
    return run(job("eval", model) + Words{"model.source=" + source, "--json"} + more).json()["loss"].number();
  }

  void patch(const std::string& file, const std::string& changes) const {
    nlohmann::json config = json(file).raw();
    config.update(nlohmann::json::parse(changes));
    folder_.write(file, config.dump());
  }

  Values values_in(const std::string& name) const { return test::values_in(folder_ / name); }

  // Flips the lowest bit of the last value in the base's embedding, in place.
  void change_base() const {
    const fs::path path = folder_ / "base/model.safetensors";
    const WeightFiles files = WeightFiles::open(folder_ / "base");
    const StoredTensor& tensor = *files.find("model.embed_tokens.weight");
    const int64_t offset = tensor.offset + tensor.bytes - size_of(*tensor.dtype);
    const char byte = read_file(path)[offset];
    std::fstream(path, std::ios::in | std::ios::out | std::ios::binary).seekp(offset).put(static_cast<char>(byte ^ 1));
  }
};

// Each change is about a twentieth of a bf16 step, so rounding to nearest would keep almost none of it.
TEST_F(Exports, ALightRunSurvivesRoundingToTheSourcesDtype) {
  for (const Words& light :
       {Words{"optimizer.lr=1e-5"}, Words{"model.lora={}", "optimizer.lr=1e-4", "export.lora=merged"}}) {
    fs::remove_all(folder_ / "exact");
    ASSERT_TRUE(run(job("train", "llama3_1") + light + Words{"--overwrite"}).exited(0));
    ASSERT_TRUE(run({"export", "out", "exact", "export.dtype=fp32"}).exited(0));
    EXPECT_EQ(WeightFiles::open(folder_ / "out/model").tensors()[0].dtype, DType::kBF16);
    const Values exact = values_in("exact/model.safetensors");
    const Values rounded = values_in("out/model/model.safetensors");
    double kept = 0;
    double made = 0;
    for (const auto& [name, before] : values_in("base/model.safetensors")) {
      for (size_t i = 0; i < before.size(); ++i) {
        const double change = exact.at(name)[i] - before[i];
        kept += change * (rounded.at(name)[i] - before[i]);
        made += change * change;
      }
    }
    EXPECT_NEAR(kept / made, 1, 0.15) << light[0];
  }
}

TEST_F(Exports, AnAdapterThatIsMergedAsItLoadsInBf16IsItsMergedExport) {
  ASSERT_TRUE(run(job("train", "qwen3") + Words{"model.lora={}", "optimizer.lr=1e-4", "export.lora=both"}).exited(0));
  const Words bf16 = {"train.precision=bf16"};
  EXPECT_EQ(loss_of("out/adapter", "qwen3", bf16), loss_of("out/model", "qwen3", bf16));
  EXPECT_NEAR(loss_of("out/adapter", "qwen3"), status()["eval_loss"].number(), 1e-5);
}

TEST_F(Exports, RopeIsChangedInEitherSpellingAndWrittenInBoth) {
  // The first model is spelled as by Transformers 4, and the second as by 5.
  for (const char* model : {"llama3_1", "llama3_2"}) {
    const std::string source = (golden("models") / model).string();
    const auto loss_with = [&](const std::string& change) {
      return loss_of(source, model, {"model.config=" + change});
    };
    EXPECT_NE(loss_with("{rope_theta: 7}"), loss_of(source, model));
    EXPECT_EQ(loss_with("{rope_theta: 7}"), loss_with("{rope_parameters: {rope_theta: 7}}"));
    EXPECT_EQ(loss_with("{rope_scaling: {factor: 2}}"), loss_with("{rope_parameters: {factor: 2}}"));
    EXPECT_EQ(loss_with("{rope_scaling: null}"), loss_with("{rope_parameters: {rope_type: default}}"));
  }
  ASSERT_TRUE(run(golden_job("train") + Words{"model.config.rope_scaling={type: linear, factor: 4}"}).exited(0));
  const Json config = json("out/model/config.json");
  EXPECT_EQ(config["rope_theta"].number(), 500);
  EXPECT_EQ(config["rope_parameters"]["rope_theta"].number(), 500);
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    EXPECT_EQ(config[key]["rope_type"].string(), "linear");
    EXPECT_EQ(config[key]["factor"].number(), 4);
  }
  EXPECT_TRUE(run(golden_job("plan", "out", "gpt2") + Words{"model.config.rope_theta=7"}).exited(2, {"no effect"}));
}

TEST_F(Exports, AnAdapterIsMergedOnlyIfItCannotCarryTheConfig) {
  const Words lora = job("train", "qwen2") + Words{"model.lora={}", "export.dtype=fp32", "--overwrite"};
  ASSERT_TRUE(run(lora + Words{"model.config.rope_theta=7"}).exited(0, {"model/ will be merged"}));
  EXPECT_TRUE(has("out/model/config.json") && has("out/adapter/adapter_config.json"));
  EXPECT_NEAR(loss_of("out/model", "qwen2"), status()["eval_loss"].number(), 1e-5);
  EXPECT_NEAR(loss_of("out/adapter", "qwen2"), status()["eval_loss"].number(), 1e-5);

  ASSERT_TRUE(run(lora + Words{"model.config={attention_dropout: 0.1, max_position_embeddings: 999}"}).exited(0));
  EXPECT_TRUE(has("out/model/adapter_config.json"));
  EXPECT_FALSE(has("out/adapter"));

  folder_.write("out/adapter/mine.txt", "");
  EXPECT_TRUE(run(lora + Words{"export.lora=both"}).exited(2, {"which it did not write"}));
  ASSERT_TRUE(
      run(lora + Words{"model.config.rope_theta=7", "export.lora=adapter"}).exited(0, {"PEFT goes by the base"}));
  EXPECT_TRUE(has("out/adapter/mine.txt"));
}

TEST_F(Exports, AMergedModelThatItsDiskCannotTakeIsRefused) {
  Job job;
  job.output = folder_ / "not/yet/made";
  Watchdog watchdog(std::nullopt, [](auto&&...) {});
  const RunFolder output(job, /*overwrite=*/false, watchdog);
  EXPECT_NO_THROW(output.require_room_for_both(1));
  EXPECT_TRUE(refuses([&] { output.require_room_for_both(int64_t{1} << 62); }, {"merged model takes", "export.lora"}));
}

// In bf16, the head's part of the rows' gradient goes through a buffer that is not cleared for it.
TEST_F(Exports, TokenRowsTrainAlikeWithBf16Gradients) {
  for (const std::string model : {"qwen3", "biases_linear"}) {
    const Words rows = golden_job("train", "out", model) +
                       Words{"model.lora.targets=[v_proj]", "model.trainable_tokens=[60, 3, 33, 34]",
                             "train.precision=bf16",        "train.duration=3ba",
                             "train.microbatch_tokens=160", "--overwrite"};
    ASSERT_TRUE(run(rows).exited(0));
    const double norm = events("step").back()["grad_norm"].number();
    for (const Words& layout : {Words{}, Words{"--ranks=4", "parallel.tensor=2", "parallel.zero=2"}}) {
      ASSERT_TRUE(run(rows + layout + Words{"train.gradient_dtype=bf16"}).exited(0));
      EXPECT_NEAR(events("step").back()["grad_norm"].number(), norm, 0.02 * norm) << model;
    }
  }
}

TEST_F(Exports, WhatTrainsBesideTheAdaptersIsDeclaredAndTrainsOn) {
  const Words beside = {"model.lora.targets=[c_attn, c_fc]", "export.dtype=fp32",
                        "model.freeze=['!wte', '!ln_f.bias', '!c_attn.bias', '!h.1.mlp.c_fc']"};
  ASSERT_TRUE(run(job("train", "gpt2") + beside).exited(0));
  const Json config = json("out/model/adapter_config.json");
  EXPECT_EQ(config["modules_to_save"].raw().dump(),
            R"(["lm_head","transformer.h.1.mlp.c_fc","transformer.ln_f","transformer.wte"])");
  EXPECT_EQ(config["bias"].string(), "lora_only");
  EXPECT_TRUE(config["ensure_weight_tying"].boolean());
  EXPECT_TRUE(values_in("out/model/adapter_model.safetensors").contains("base_model.model.transformer.ln_f.weight"));

  ASSERT_TRUE(run(job("train", "gpt2", "on") + beside + Words{"model.source=out/model", "eval.first=true"}).exited(0));
  EXPECT_NEAR(events("eval", "on").front()["loss"].number(), status()["eval_loss"].number(), 1e-5);
}

TEST_F(Exports, AnAdapterThatSavesOneTiedTableUntiesThemAsPeftDoes) {
  const Words untied = {"model.lora={}", "model.freeze=['!embed_tokens']", "model.config.tie_word_embeddings=false",
                        "export.dtype=fp32"};
  ASSERT_TRUE(run(job("train", "qwen2") + untied).exited(0));
  EXPECT_FALSE(json("out/model/adapter_config.json")["ensure_weight_tying"]);
  fs::remove(folder_ / "out/model/adapted_config.json");  // which leaves what PEFT writes
  EXPECT_NEAR(loss_of("out/model", "qwen2"), status()["eval_loss"].number(), 1e-5);

  // Some trainers put the base's files beside the adapter.
  for (const char* name : {"config.json", "model.safetensors"}) {
    fs::copy(folder_ / "base" / name, folder_ / "out/model");
    EXPECT_NEAR(loss_of("out/model", "qwen2"), status()["eval_loss"].number(), 1e-5) << name;
  }
}

TEST_F(Exports, WhatWasNotTrainedGoesThroughEvenIfTheSourceIsGone) {
  const Words training = job("train", "bert");
  std::vector<TensorSpec> specs;
  std::vector<float> all;
  const WeightFiles files = WeightFiles::open(golden("models/bert"));
  for (const auto& [name, values] : values_in("base/model.safetensors")) {
    specs.push_back({name, DType::kF32, files.find(name)->shape});
    all.insert(all.end(), values.begin(), values.end());
  }
  specs.push_back({"pooler.dense.bias", DType::kF32, {2}});
  all.insert(all.end(), {0.1F, -3});
  WeightFilesWriter writer(folder_ / "base", specs);
  writer.append(std::as_bytes(std::span(all)));
  writer.finish();

  patch("base/config.json", R"({"architectures": null, "auto_map": {"AutoModel": "modeling.Own"}})");
  const std::map<std::string, std::string> others = {
      {"modules.json", R"([{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Normalize"}])"},
      {"1_Pooling/config.json", "{}"},
      {"sentence_bert_config.json", "{}"},
      {"modeling.py", "import torch\nfrom .layers import Block\n"},
      {"layers.py", "from . import modeling, norm\n"},
      {"norm.py", "pass\n"},
      {"chat_template.jinja", "usual"},
      {"additional_chat_templates/rag.jinja", "named"}};
  for (const auto& [name, contents] : others) folder_.write("base/" + name, contents);
  folder_.write("base/unrelated.py", "");
  ASSERT_TRUE(run(training).exited(0));
  fs::remove_all(folder_ / "base");
  ASSERT_TRUE(run({"export", "out", "again"}).exited(0));

  for (const std::string model : {"out/model/", "again/"}) {
    for (const auto& [name, contents] : others) EXPECT_EQ(read_file(folder_ / model / name), contents);
    EXPECT_FALSE(has(model + "unrelated.py"));
    EXPECT_EQ(values_in(model + "model.safetensors").at("bert.pooler.dense.bias"), (std::vector{0.1F, -3.0F}));
    EXPECT_EQ(json(model + "config.json")["architectures"].shown(), R"(["BertForMaskedLM"])");
  }
}

TEST_F(Exports, WhatTransformersWouldComputeWronglyHasATypeOfItsOwn) {
  for (const auto& [model, type] : {std::pair{"mpt_alibi", "mpt"}, {"mpt_learned", "trireme_mpt"}}) {
    fs::remove_all(folder_ / "base");
    const Words training = job("train", model, model) + Words{"export.dtype=fp32"};
    patch("base/config.json", R"({"auto_map": {"AutoConfig": "absent.MPTConfig"}, "transformers_version": "4.0"})");
    ASSERT_TRUE(run(training).exited(0));
    const std::string exported = std::string(model) + "/model";
    EXPECT_EQ(json(exported + "/config.json")["model_type"].string(), type);
    EXPECT_FALSE(json(exported + "/config.json")["auto_map"]);
    EXPECT_NEAR(loss_of(exported, model), status(model)["eval_loss"].number(), 1e-5);
  }
}

TEST_F(Exports, AScoringHeadIsRefusedByThePlan) {
  const Words planning = job("plan", "qwen2");
  patch("base/config.json", R"({"architectures": ["Qwen2ForSequenceClassification"]})");
  EXPECT_TRUE(run(planning).exited(2, {"architectures", "scoring head"}));
}

// The fixture also holds the hash function and the file's format still.
TEST_F(Exports, TheBasesHashesAreAlikeInEveryLayout) {
  for (const Words& layout : {Words{"train.precision=bf16"}, Words{"--ranks=4", "parallel.tensor=2", "parallel.zero=3"},
                              Words{"--ranks=4", "parallel.pipeline=2", "parallel.zero=0"}}) {
    ASSERT_TRUE(
        run(job("train", "qwen2") + layout + Words{"model.lora={}", "train.duration=1ba", "--overwrite"}).exited(0));
    EXPECT_EQ(read_file(folder_ / "out/model/base_hashes.json"), read_file(golden("base_hashes_v1.json")))
        << layout[1 % layout.size()];
  }
}

TEST_F(Exports, ABaseThatDiffersInOneBitIsRefusedUnlessTheJobAcceptsIt) {
  const Words lora = {"model.lora={}", "schedule.name=constant"};
  ASSERT_TRUE(run(job("train", "qwen2") + lora).exited(0));
  change_base();
  for (const Words& use : {job("eval", "qwen2") + Words{"model.source=out/model"},
                           job("eval", "qwen2") + Words{"model.source=out/model", "--ranks=2", "parallel.tensor=2"},
                           job("train", "qwen2", "next") + lora + Words{"train.from=out"},
                           Words{"export", "out", "merged", "export.lora=merged"},
                           job("train", "qwen2") + lora + Words{"train.duration=12ba"}}) {
    EXPECT_TRUE(run(use).exited(2, {"model.embed_tokens.weight", "model.verify_base=false"})) << use[0];
    EXPECT_TRUE(run(use + Words{"model.verify_base=false"}).exited(0)) << use[0];
  }
}

TEST_F(Exports, ABaseThatIsRewrittenDuringTheRunIsNotMerged) {
  Process running = start(job("train", "qwen2") + Words{"model.lora={}", "export.lora=both", "train.duration=400ba"});
  ASSERT_TRUE(reaches(running, 1));
  running.signal(SIGSTOP);
  ASSERT_FALSE(has("out/adapter"));
  change_base();
  running.signal(SIGCONT);
  EXPECT_TRUE(running.wait().exited(2, {"this run was trained on"}));
  EXPECT_TRUE(has("out/adapter/adapter_model.safetensors"));
  EXPECT_FALSE(has("out/model") || has("out/model.draft"));
}

// Training on a pair of tokens makes the set that contradicts it worse with every update.
TEST_F(Exports, TheBestIsTheModelAndItsLossIsTheStatus) {
  folder_.write("agrees.jsonl", R"({"input_ids": [1, 2]})");
  folder_.write("differs.jsonl", R"({"input_ids": [1, 3]})");
  const Words sets = {"data.train=agrees.jsonl", "data.eval=differs.jsonl"};
  const Words best =
      job("train", "qwen2") + sets + Words{"eval.every=10ba",           "train.duration=30ba", "optimizer.lr=0.02",
                                           "checkpoint.keep_best=true", "export.dtype=fp32",   "--ranks=2"};
  ASSERT_TRUE(run(best).exited(0));
  const double first = events("eval").front()["loss"].number();
  const double last = events("eval").back()["loss"].number();
  ASSERT_LT(first, last - 0.1);
  EXPECT_EQ(status()["model_update"].integer(), 10);
  EXPECT_EQ(status()["eval_loss"].number(), first);
  EXPECT_NEAR(loss_of("out/model", "qwen2", sets), first, 1e-5);
  EXPECT_EQ(run({"export", "out", "a", "--json"}).json()["update"].integer(), 10);
  EXPECT_EQ(run({"export", "out/checkpoints/update-00000030", "b", "--json"}).json()["update"].integer(), 30);

  ASSERT_TRUE(run(best + Words{"export.weights=last"}).exited(0));
  EXPECT_EQ(status()["model_update"].integer(), 30);
  EXPECT_NEAR(loss_of("out/model", "qwen2", sets), last, 1e-5);
}

TEST_F(Exports, ARunThatDivergesFailsAndWritesNoModelButAKeptBest) {
  const Words wild = job("train", "qwen2") + Words{"optimizer.lr=20", "schedule.warmup=5ba", "--overwrite"};
  EXPECT_TRUE(run(wild).exited(4, {"diverged", "optimizer.lr"}));
  EXPECT_EQ(status()["cause_id"].string(), "loss-diverged");
  EXPECT_FALSE(has("out/model") || status()["model_update"]);
  // The checkpoint has the losses, so the same command does not turn it into a success.
  EXPECT_TRUE(run(Words(wild.begin(), wild.end() - 1)).exited(4, {"resuming", "diverged"}));
  EXPECT_TRUE(mentions(run({"explain", "out", "--json"}).out, {"loss-diverged"}));

  EXPECT_TRUE(run(wild + Words{"checkpoint.keep_best=true", "eval.every=1ba"}).exited(4, {"diverged"}));
  EXPECT_EQ(status()["model_update"].integer(), 1);
  EXPECT_NEAR(loss_of("out/model", "qwen2"), status()["eval_loss"].number(), 1e-5);

  // Only a further pass can show what the last update did.
  EXPECT_TRUE(run(wild + Words{"optimizer.lr=1e30", "schedule.warmup=0ba", "train.duration=1ba", "data.eval=null"})
                  .exited(4, {"not finite"}));
  EXPECT_EQ(status()["cause_id"].string(), "non-finite-loss");
  EXPECT_FALSE(has("out/model"));
}

TEST_F(Exports, TheStatusDescribesAnEarlierModelUntilItIsReplaced) {
  // The rate rises without end, so only the longer runs diverge.
  const Words rising = job("train", "qwen2") + Words{"optimizer.lr=400000", "schedule.name=constant",
                                                     "schedule.warmup=100000ba", "eval.every=1ba"};
  ASSERT_TRUE(run(rising + Words{"train.duration=1ba"}).exited(0));
  const double eval_loss = status()["eval_loss"].number();
  for (const char* duration : {"train.duration=12ba", "train.duration=14ba"}) {
    ASSERT_TRUE(run(rising + Words{duration}).exited(4, {"diverged"}));
    EXPECT_EQ(status()["model_update"].integer(), 1);
    EXPECT_EQ(status()["eval_loss"].number(), eval_loss);
  }
  ASSERT_TRUE(run(rising + Words{"train.duration=12ba", "--overwrite"}).exited(4, {"diverged"}));
  EXPECT_FALSE(status()["model_update"]);

  const Words calm = job("train", "qwen2") + Words{"schedule.name=constant"};
  ASSERT_TRUE(run(calm + Words{"train.duration=2ba", "--overwrite"}).exited(0));
  ASSERT_TRUE(run(calm + Words{"train.duration=3ba"}).exited(0));
  EXPECT_EQ(status()["model_update"].integer(), 3);
  EXPECT_EQ(status()["eval_loss"].number(), events("eval").back()["loss"].number());
}

TEST_F(Exports, AnEasyFirstBatchDoesNotMakeAHealthyRunDiverged) {
  const std::string easy = "{\"input_ids\": [1, 2]}\n";
  folder_.write("easy.jsonl", easy);
  ASSERT_TRUE(
      run(job("train", "qwen2", "taught") + Words{"data.train=easy.jsonl", "train.duration=60ba", "optimizer.lr=0.02"})
          .exited(0));
  folder_.write("rows.jsonl", easy + read_file(golden("models/samples.jsonl")));
  ASSERT_TRUE(run(job("train", "qwen2") +
                  Words{"model.source=taught/model", "data.train=rows.jsonl", "train.batch=1", "optimizer.lr=1e-4"})
                  .exited(0));
  const std::vector<Json> steps = events("step");
  for (size_t i = 1; i < steps.size(); ++i) EXPECT_GT(steps[i]["loss"].number(), 2 * steps[0]["loss"].number() + 2);
}

TEST_F(Exports, TheDefaultRateSuitsTheMethod) {
  folder_.write("job.yaml", fmt::format("{{model: {{source: {}}}, data: {{train: {}}}, output: out}}",
                                        golden("models/qwen2").string(), golden("models/samples.jsonl").string()));
  const auto rate_with = [&](const Words& keys) {
    EXPECT_TRUE(run(Words{"train", "job.yaml", "schedule.name=constant", "--overwrite"} + keys).exited(0));
    return events("step").back()["lr"].number();
  };
  EXPECT_EQ(rate_with({}), 2e-5);
  EXPECT_EQ(rate_with({"model.lora.rank=2"}), 2e-4);
  EXPECT_EQ(rate_with({"model.lora={}", "model.lora=null"}), 2e-5);
  EXPECT_EQ(rate_with({"optimizer.lr=2e-5", "model.lora={}"}), 2e-5);
}

// tools/make_record_fixture.py made the fixture.
TEST_F(Exports, ALoraRunOfTheFirstReleaseResumesWithTheSettingsThatItHad) {
  fs::copy(golden("lora_run_v1"), folder_.path(), fs::copy_options::recursive);
  fs::copy(golden("import/trainer/model"), folder_ / "base");
  ASSERT_TRUE(run({"export", "out", "as_it_was"}).exited(0));
  for (const char* duration : {"train.duration=3ba", "train.duration=4ba"})
    ASSERT_TRUE(run({"train", "job.yaml", duration}).exited(0, {"resuming"}));
  const Json expected = json_lines(read_file(folder_ / "unbroken_metrics.jsonl")).rbegin()[1];
  ASSERT_EQ(expected["step"].integer(), 4);
  for (const char* key : {"loss", "grad_norm", "lr"})
    EXPECT_NEAR(events("step").back()[key].number(), expected[key].number(), 1e-5 * expected[key].number()) << key;
  const Json settings = json("out/record.json")["settings"];
  EXPECT_EQ(settings["model.trainable_tokens"].string(), "null");
  EXPECT_EQ(settings["export.weights"].string(), "last");
  EXPECT_TRUE(has("out/model/adapter_config.json") && has("out/model/base_hashes.json"));

  ASSERT_TRUE(run({"train", "job.yaml", "output=new"}).exited(0));
  EXPECT_EQ(events("step", "new").back()["lr"].number(), 2e-4);
  EXPECT_TRUE(json("new/adapter/adapter_config.json")["trainable_token_indices"]);
  EXPECT_EQ(json("new/model/config.json")["rope_theta"].number(), 5);
}

}  // namespace
}  // namespace trireme::test
