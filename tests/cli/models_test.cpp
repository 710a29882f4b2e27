#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <map>

#include "cli/long_run.h"
#include "cli/tensor_values.h"
#include "device/cpu/cpu_device.h"
#include "export/export.h"
#include "job/job_file.h"
#include "store/safetensors.h"
#include "support/thread_ranks.h"

namespace trireme::test {
namespace {

std::map<std::string, std::vector<int64_t>> shapes_in(const fs::path& path) {
  const SafetensorsFile file(path);
  std::map<std::string, std::vector<int64_t>> shapes;
  for (const StoredTensor& tensor : file.tensors()) shapes[tensor.name] = tensor.shape;
  return shapes;
}

class Models : public LongRun {
 protected:
  static Words job(const std::string& command, const std::string& model, const std::string& output = "out") {
    if (model.find("bert") == std::string::npos) return golden_job(command, output, model);
    const std::string rows =
        golden(model == "bert_channels" ? "models/channels.jsonl" : "models/masked.jsonl").string();
    return golden_job(command, output, model) + Words{"data.train=" + rows, "data.eval=" + rows};
  }

  double loss_of(const std::string& source, const std::string& model) const {
    return run(job("eval", model) + Words{"model.source=" + source, "--json"}).json()["loss"].number();
  }

  // A tokenizer for the golden models' ids.
  void write_words() const {
    std::string words = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n";
    for (int id = 5; id < 67; ++id) words += fmt::format("w{}\n", id);
    folder_.write("words/vocab.txt", words);
  }

  // From update 4 of 10, and through `trireme export`, to the files that an unbroken run wrote.
  void check_resume_and_export(const Words& training) const {
    const Words saving = training + Words{"checkpoint.every=4ba", "checkpoint.keep=all", "train.precision=bf16"};
    ASSERT_TRUE(run(saving).exited(0));
    fs::copy(folder_ / "out/model", folder_ / "unbroken");
    ASSERT_TRUE(run({"export", "out", "exported"}).exited(0));
    rewind_to(4);
    folder_.write("out/.trireme-model.draft/stale.txt", "");
    ASSERT_TRUE(run(saving).exited(0, {"resuming from"}));
    EXPECT_FALSE(fs::exists(folder_ / "out/model/stale.txt") || fs::exists(folder_ / "out/.trireme-model.draft"));
    for (const fs::directory_entry& file : fs::directory_iterator(folder_ / "unbroken")) {
      for (const char* other : {"out/model", "exported"})
        EXPECT_TRUE(read_file(folder_ / other / file.path().filename()) == read_file(file)) << other << " " << file;
    }
  }

  Json exported(const std::string& file) const { return json("out/model/" + file); }
};

class FamilyGolden : public Models, public ::testing::WithParamInterface<const char*> {};

TEST_P(FamilyGolden, TenUpdatesFollowPyTorchAndTheExportIsLaidOutAsItsFiles) {
  const fs::path source = golden("models") / GetParam();
  const Json expected = Json::read(source / "expected.json", "unused");
  Words more = {"eval.first=true", "export.dtype=fp32"};
  if (source.filename() == "gpt_oss_mxfp4") more.emplace_back("model.quantize=dequantize");
  if (const Json lora = expected["lora"]) {
    std::string targets;
    for (const Json& target : lora["targets"].items()) targets += (targets.empty() ? "" : ", ") + target.string();
    more.push_back(fmt::format("model.lora={{rank: {}, alpha: {}, targets: [{}]}}", lora["rank"].integer(),
                               lora["alpha"].number(), targets));
  }
  ASSERT_TRUE(run(job("train", GetParam()) + more).exited(0));
  const std::vector<Json> steps = events("step");
  ASSERT_EQ(steps.size(), 10);
  for (size_t i = 0; i < steps.size(); ++i) {
    const Json wanted = expected["steps"].items()[i];
    for (const auto& [key, tolerance] : {std::pair{"loss", 1e-5}, {"grad_norm", 1e-4}})
      EXPECT_NEAR(steps[i][key].number(), wanted[key].number(), tolerance * wanted[key].number()) << key << " " << i;
  }
  EXPECT_NEAR(events("eval").front()["loss"].number(), expected["eval_before"].number(), 5e-5);
  EXPECT_NEAR(loss_of("out/model", GetParam()), expected["eval_after"].number(), 5e-5);

  if (const Json balancing = expected["balancing_loss"]) {
    EXPECT_NEAR(steps[0]["balancing_loss"].number(), balancing.number(), 1e-5 * balancing.number());
  }

  // These have tensors with no gradient, or experts that files hold in another form than memory does.
  const bool files_differ =
      !expected["lora"] && std::ranges::any_of(std::array{"wrapped", "gemma4", "moe", "mixtral"}, [](const char* word) {
        return std::strstr(GetParam(), word) != nullptr;
      });
  auto shapes = shapes_in(source / (files_differ ? "model.safetensors" : "expected.safetensors"));
  shapes.erase("logits");
  EXPECT_EQ(shapes_in(folder_ / "out/model" / (expected["lora"] ? "adapter_model.safetensors" : "model.safetensors")),
            shapes);
}

INSTANTIATE_TEST_SUITE_P(Families, FamilyGolden,
                         ::testing::Values("mistral", "qwen2", "qwen2_window", "qwen3", "gpt2", "gpt2_relu",
                                           "mpt_alibi", "mpt_learned", "bert", "bert_channels", "roberta", "lora_llama",
                                           "lora_qwen3", "lora_gpt2", "lora_bert", "lora_rows", "lora_rows_tied",
                                           "gemma2", "gemma3", "smollm3", "phi3", "ministral3", "modernbert",
                                           "wrapped_gemma3", "wrapped_mistral3", "wrapped_qwen3_vl", "lora_gemma2",
                                           "lora_gemma3", "lora_smollm3", "lora_phi3", "lora_ministral3",
                                           "lora_modernbert", "lora_wrapped_gemma3", "lora_wrapped_mistral3",
                                           "lora_wrapped_qwen3_vl", "qwen3_5", "qwen3_5_moe", "qwen3_moe", "mixtral",
                                           "gpt_oss", "gpt_oss_mxfp4", "gemma4", "gemma4_e", "gemma4_moe",
                                           "wrapped_qwen3_5_moe", "wrapped_gemma4", "lora_qwen3_5", "lora_qwen3_5_moe",
                                           "lora_qwen3_moe", "lora_mixtral", "lora_gpt_oss", "lora_gemma4_e",
                                           "lora_gemma4_moe", "lora_wrapped_qwen3_5_moe", "lora_wrapped_gemma4"),
                         [](const auto& each) { return each.param; });

TEST_F(Models, AWrappersExportCanReplaceItsSource) {
  fs::copy(golden("models/wrapped_mistral3"), folder_ / "source");
  folder_.write("source/preprocessor_config.json", "{}");
  const Words training = job("train", "wrapped_mistral3") + Words{"model.source=source"};
  check_resume_and_export(training);
  const Words merged = {"model.lora={}", "export.lora=merged", "parallel.tensor=4", "--ranks", "4", "output=merged"};
  ASSERT_TRUE(run(training + merged).exited(0));
  ASSERT_TRUE(run(training + Words{"train.from=out", "output=further"}).exited(0));

  const Values before = values_in(folder_ / "source/model.safetensors");
  for (const fs::path output : {"out", "merged", "further"}) {
    const fs::path model = folder_.path() / output / "model";
    const Values after = values_in(model / "model.safetensors");
    ASSERT_EQ(shapes_in(model / "model.safetensors"), shapes_in(folder_ / "source/model.safetensors"));
    for (const auto& [name, values] : before) {
      if (name.starts_with("language_model.") && !name.ends_with("proj.weight")) continue;
      EXPECT_EQ(after.at(name) == values, !name.starts_with("language_model.")) << output << " " << name;
    }
    EXPECT_TRUE(fs::exists(model / "preprocessor_config.json"));
    EXPECT_EQ(Json::read(model / "config.json", "unused")["vision_config"]["model_type"].string(), "pixtral");
  }
  // The checkpoints stay as small as the text model.
  EXPECT_FALSE(fs::exists(folder_ / "out/checkpoints/update-00000004/source" / kExtraTensorsFile));
}

TEST_F(Models, AWrappersTextModelTakesTheJobsChanges) {
  write_words();
  const Words changes = {"model.config.text_config.rope_local_base_freq=7", "model.tokenizer=words",
                         "model.added_tokens=[alpha]"};
  ASSERT_TRUE(run(job("train", "wrapped_gemma3") + changes + Words{"export.dtype=fp32"}).exited(0));
  const Json text = exported("config.json")["text_config"];
  EXPECT_EQ(text["vocab_size"].integer(), 68);
  EXPECT_EQ(text["rope_local_base_freq"].number(), 7);
  EXPECT_EQ(text["rope_parameters"]["sliding_attention"]["rope_theta"].number(), 7);
  EXPECT_EQ(text["rope_parameters"]["full_attention"]["factor"].number(), 4);
  EXPECT_EQ(text["rope_scaling"]["factor"].number(), 4);
  EXPECT_NEAR(loss_of("out/model", "wrapped_gemma3"), status()["eval_loss"].number(), 1e-5);
  EXPECT_TRUE(
      run(job("plan", "wrapped_gemma3") + Words{"model.config.hidden_size=8"}).exited(2, {"hidden_size", "no effect"}));

  folder_.write("seen.jsonl", R"({"input_ids": [5, 6, 7], "images": ["a.png"]})");
  EXPECT_TRUE(run(job("train", "wrapped_gemma3", "seen") + Words{"data.train=seen.jsonl"})
                  .exited(2, {"seen.jsonl:1", "'images'"}));
}

// The masks of dropout and the names of fused tensors' parts are in no file, and a resumed run needs them unchanged.
// tools/make_record_fixture.py made the fixtures.
TEST_F(Models, StoredRunsWithDropoutGoOnAsTheyWouldHave) {
  for (const std::string model : {"gpt2", "bert"}) {
    fs::copy(golden(model + "_run_v1"), folder_ / model, fs::copy_options::recursive);
    fs::copy(golden("models") / model, folder_ / model / "base");
    const Outcome resumed = Process({path(), "train", "job.yaml", "train.duration=4ba"}, folder_ / model).wait();
    ASSERT_TRUE(resumed.exited(0, {"resuming"}));
    const Json expected = json_lines(read_file(folder_ / model / "unbroken_metrics.jsonl")).back();
    ASSERT_EQ(expected["step"].integer(), 4);
    for (const char* key : {"loss", "grad_norm"})
      EXPECT_NEAR(events("step", model + "/out").back()[key].number(), expected[key].number(),
                  1e-5 * expected[key].number())
          << model << " " << key;
  }
}

TEST_F(Models, ANewAdapterChangesNothingAndIsExportedAloneOrMerged) {
  const Words lora = {"model.lora={targets: [c_attn, mlp.c_proj], rslora: true}",
                      "model.freeze=['!ln_f', '!c_attn.bias']", "eval.first=true", "export.dtype=fp32"};
  ASSERT_TRUE(run(job("train", "gpt2") + lora).exited(0, {"parameters train"}));
  const double trained = events("eval").back()["loss"].number();
  EXPECT_NEAR(events("eval").front()["loss"].number(), loss_of(golden("models/gpt2").string(), "gpt2"), 1e-6);
  EXPECT_LT(trained, events("eval").front()["loss"].number() - 0.01);
  EXPECT_NEAR(loss_of("out/model", "gpt2"), trained, 1e-5);
  EXPECT_EQ(exported("adapter_config.json")["target_modules"].items().size(), 4) << "c_proj alone would name more";
  EXPECT_TRUE(shapes_in(folder_ / "out/model/adapter_model.safetensors")
                  .contains("base_model.model.transformer.h.1.attn.c_attn.base_layer.bias"));

  const Words split = {"export.lora=merged", "parallel.tensor=2", "--ranks", "2"};
  ASSERT_TRUE(run(job("train", "gpt2", "merged") + lora + split).exited(0));
  EXPECT_TRUE(fs::exists(folder_ / "merged/model/model.safetensors"));
  EXPECT_NEAR(loss_of("merged/model", "gpt2"), trained, 5e-5);
  EXPECT_TRUE(run(job("train", "gpt2", "other") + Words{"model.source=out/model", "model.lora.rank=8"})
                  .exited(2, {"does not describe this adapter", "ln_f"}));
}

TEST_F(Models, FrozenWeightsAreExportedExactlyWhateverThePrecision) {
  ASSERT_TRUE(run(job("train", "qwen2", "first") + Words{"export.dtype=fp32"}).exited(0));
  const Words frozen = {"model.source=first/model", "train.precision=bf16", "model.freeze=[embed_tokens, k_proj]"};
  ASSERT_TRUE(run(job("train", "qwen2") + frozen).exited(0));
  const Values before = values_in(folder_ / "first/model/model.safetensors");
  for (const auto& [name, after] : values_in(folder_ / "out/model/model.safetensors")) {
    const bool is_frozen = name.find("embed_tokens") != std::string::npos || name.find("k_proj") != std::string::npos;
    EXPECT_EQ(after == before.at(name), is_frozen) << name;
  }
}

TEST_F(Models, AddedTokensGetRowsThatStartAtTheMeanTrainAndAreExported) {
  write_words();
  folder_.write("rows.jsonl", R"({"input_ids": [2, 67, 9, 68, 4, 3], "labels": [-100, -100, -100, -100, 68, -100]})");
  const Words rows = {"data.train=rows.jsonl", "data.eval=rows.jsonl", "model.tokenizer=words", "export.dtype=fp32"};
  EXPECT_TRUE(run(job("train", "bert") + rows).exited(2, {"rows.jsonl:1", "67"}));

  const std::string table = "bert.embeddings.word_embeddings.weight";
  const Words added = job("train", "bert") + rows + Words{"model.added_tokens=[alpha, beta]"};
  ASSERT_TRUE(run(added + Words{"optimizer.lr=0", "output=still"}).exited(0));
  const std::vector<float> start = values_in(folder_ / "still/model/model.safetensors").at(table);
  ASSERT_EQ(start.size(), 69 * 12);
  double sum = 0;
  for (int row = 0; row < 67; ++row) sum += start[row * 12 + 5];
  EXPECT_NEAR(start[68 * 12 + 5], sum / 67, 1e-6);

  ASSERT_TRUE(run(added + Words{"model.lora={}"}).exited(0));
  EXPECT_EQ(exported("adapted_config.json")["vocab_size"].integer(), 69);
  EXPECT_NE(values_in(folder_ / "out/model/adapter_model.safetensors").at("base_model.model." + table).back(),
            start.back());
  const Json again =
      run(job("eval", "bert") + Words{"model.source=out/model", "data.eval=rows.jsonl", "--json"}).json();
  EXPECT_NEAR(again["loss"].number(), events("eval").back()["loss"].number(), 1e-5);
}

TEST_F(Models, AMaskedLmTrainsFromScratchOnCodesWithAChannel) {
  folder_.write("codes.txt", "[UNK]\n[CLS]\n[PAD]\n[SEP]\n[MASK]\nBIRTH\nSCHOOL\nWORK\n");
  folder_.write("lives.jsonl", R"({"codes": ["BIRTH", "SCHOOL", "WORK", "WORK"], "age": [0, 6, 20, 30]})");
  const Words scratch = {"model.init=random",        "model.tokenizer=codes.txt",
                         "model.channels={age: 40}", "model.config={hidden_dropout_prob: 0.1, hidden_act: relu}",
                         "data.train=lives.jsonl",   "data.eval=lives.jsonl"};
  ASSERT_TRUE(run(job("train", "bert") + scratch).exited(0));
  EXPECT_EQ(exported("config.json")["vocab_size"].integer(), 8);
  EXPECT_EQ(exported("config.json")["pad_token_id"].integer(), 2);
  EXPECT_EQ(exported("config.json")["hidden_act"].string(), "relu");
  EXPECT_EQ(shapes_in(folder_ / "out/model/model.safetensors").at("bert.embeddings.age_embeddings.weight"),
            (std::vector<int64_t>{40, 12}));
  ASSERT_TRUE(run({"train", "out/job.yaml", "output=again"}).exited(0));
  EXPECT_EQ(weights("again"), weights());
}

TEST_F(Models, EvalNeverTakesRandomWeightsForTrainedOnes) {
  const Words scratch = {"model.init=random", "export.dtype=fp32"};
  ASSERT_TRUE(run(job("train", "qwen3") + scratch).exited(0));
  const Words of_result = job("eval", "qwen3") + scratch + Words{"model.source=out/model", "--json"};
  EXPECT_TRUE(run(of_result).exited(2, {"random", "model.init=pretrained"}));
  for (const char* remedy : {"model.init=pretrained", "train.from=out"})
    EXPECT_NEAR(run(of_result + Words{remedy}).json()["loss"].number(), status()["eval_loss"].number(), 1e-5);

  EXPECT_TRUE(run(of_result + Words{"model.source=out"}).exited(2, {"name ", "out/model"}));
  fs::remove(folder_ / "out/model/model.safetensors");
  EXPECT_TRUE(run(of_result).exited(0, {"untrained"}));
}

TEST_F(Models, AnAdapterWithDropoutAndNewTokensResumesExactly) {
  write_words();
  check_resume_and_export(job("train", "gpt2") + Words{"model.lora.dropout=0.2", "model.config.resid_pdrop=0.1",
                                                       "model.tokenizer=words", "model.added_tokens=[alpha]"});
  EXPECT_TRUE(fs::exists(folder_ / "exported/adapter_model.safetensors"));
}

TEST_F(Models, AMergedAdapterResumesExactly) {
  check_resume_and_export(job("train", "qwen3") +
                          Words{"model.lora.targets=[k_proj]", "model.freeze=['!v_proj']", "export.lora=merged"});
}

TEST_F(Models, AMaskedLmWithDropoutAndDrawnMasksResumesExactly) {
  folder_.write("codes.txt", "BIRTH\nSCHOOL\nWORK\n");
  folder_.write("lives.jsonl",
                R"({"codes": ["BIRTH", "SCHOOL", "WORK", "WORK", "SCHOOL"], "age": [0, 6, 20, 30, 31]})");
  check_resume_and_export(job("train", "bert") +
                          Words{"model.init=random", "model.tokenizer=codes.txt", "model.channels.age=40",
                                "model.config={hidden_dropout_prob: 0.1, attention_probs_dropout_prob: 0.1}",
                                "model.freeze=[position_embeddings]", "data.train=lives.jsonl",
                                "data.eval=lives.jsonl"});
}

TEST_F(Models, AFailureToWriteTheModelReachesEveryRank) {
  const Job job = read_job(golden("models/job.json"), Words{"model.source=" + golden("models/gpt2").string()});
  Inputs inputs(job, {});
  const ModelFiles files(job, inputs);
  const auto weights = inputs.weights();
  const fs::path below_a_file = folder_.write("file", "") / "model";
  run_as_ranks(2, [&](Collectives& world) {
    const auto device = make_cpu_device();
    Arena arena(*device, 4 << 20);
    Step step({.architecture = inputs.architecture(), .layout = {.ranks = 2, .zero = 3}, .microbatch_tokens = 32},
              {arena, arena}, world);
    step.load(*weights);
    EXPECT_TRUE(fails(ExitStatus::kFault, [&] { export_model(step, *weights, files, {.folder = below_a_file}); },
                      {"model.draft"}));
  });
}

TEST_F(Models, ChoicesThatWouldDoNothingAreRefused) {
  const auto refused = [&](const Words& more, std::initializer_list<std::string_view> words) {
    return run(job("plan", "qwen2") + more).exited(2, words);
  };
  EXPECT_TRUE(refused({"model.lora.targets=[c_attn]"}, {"model.lora", "c_attn", "self_attn.q_proj"}));
  EXPECT_TRUE(refused({"model.lora.r=4"}, {"model.lora.r", "rank"}));
  EXPECT_TRUE(refused({"model.freeze=[layers.2]"}, {"model.freeze", "layers.2", "matches no parameter"}));
  EXPECT_TRUE(refused({"model.freeze=['*']"}, {"every parameter"}));
  EXPECT_TRUE(refused({"model.channels.age=3"}, {"model.channels", "qwen2"}));
  EXPECT_TRUE(refused({"model.config.rope_teta=3"}, {"model.config", "rope_teta", "rope_theta"}));
  EXPECT_TRUE(refused({"model.config.attention_dropout=2"}, {"as the job changes it", "attention_dropout"}));
  EXPECT_TRUE(refused({"model.lora={}", "model.init=random", "export.lora=adapter"}, {"export.lora", "random"}));
}

}  // namespace
}  // namespace trireme::test
