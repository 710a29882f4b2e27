// QLoRA and quantised bases, through the program. tools/make_quantization_goldens.py made the goldens.

#include <fmt/format.h>

#include "cli/objective_goldens.h"

namespace trireme::test {
namespace {

class QuantizedOracle : public ObjectiveGoldens, public ::testing::WithParamInterface<const char*> {};

TEST_P(QuantizedOracle, FiguresAndEveryGradientInEveryLayout) {
  const std::string name = GetParam();
  const bool has_experts = name == "nf4_experts_lora" || name == "stored_mxfp4_lora";
  const Words split = has_experts ? Words{"--ranks=2", "parallel.expert=2"}
                                  : Words{"--ranks=4", "parallel.tensor=2", "parallel.pipeline=2"};
  for (const Words& layout : {Words{}, Words{"--ranks=3", "parallel.zero=3", "parallel.recompute=offload"}, split}) {
    SCOPED_TRACE(layout.size() > 1 ? layout[1] : "one rank");
    ASSERT_TRUE(run(job(name) + layout + Words{"--overwrite=always"}).exited(0));
    expect_same_as_oracle(name);
  }
  // A merge is of the weights that the adapter was trained on.
  ASSERT_TRUE(
      run({"export", fs::exists(folder_ / "out/adapter") ? "out/adapter" : "out/model", "merged", "export.dtype=fp32"})
          .exited(0));
  const Words plain = {"model.source=merged", "model.lora=null", "model.quantize=null", "--json"};
  EXPECT_NEAR(run(job(name, "eval") + plain).json()["loss"].number(), status()["eval_loss"].number(), 1e-5);
}

INSTANTIATE_TEST_SUITE_P(Goldens, QuantizedOracle,
                         ::testing::Values("nf4_lora", "nf4_phi3_lora", "nf4_gpt2_lora", "nf4_experts_lora",
                                           "stored_nf4_lora", "stored_single_nf4_lora", "stored_fp8_lora",
                                           "stored_mxfp4_lora"),
                         [](const auto& each) { return each.param; });

class Quantized : public ObjectiveGoldens {
 protected:
  static Words from(const std::string& base) { return {"model.source=" + golden("objectives/" + base).string()}; }
  Outcome plan(const Words& more) const {
    folder_.write("job.yaml", "model: {source: tiny}\ndata: {train: absent.jsonl, max_length: 2048}\noutput: out");
    return run(Words{"plan", "job.yaml", "--json"} + more);
  }
  void write_llama(int width, int mlp_width, int depth) const {
    write_config(
        fmt::format(R"("vocab_size": 128256, "hidden_size": {}, "intermediate_size": {}, "num_hidden_layers": {},
        "num_attention_heads": {}, "num_key_value_heads": 8, "max_position_embeddings": 131072)",
                    width, mlp_width, depth, width / 128));
  }
};

TEST_F(Quantized, LoadingGivesTheValuesThatBitsandbytesStored) {
  ASSERT_TRUE(
      run({"export", golden("objectives/wide").string(), "ours", "model.quantize=nf4", "export.dtype=fp32"}).exited(0));
  ASSERT_TRUE(run({"export", golden("objectives/wide_nf4").string(), "theirs", "export.dtype=fp32"}).exited(0));
  const Values ours = values_in(folder_ / "ours/model.safetensors");
  for (const auto& [name, wanted] : values_in(folder_ / "theirs/model.safetensors")) {
    for (size_t i = 0; i < wanted.size(); ++i)
      ASSERT_NEAR(ours.at(name).at(i), wanted[i], 1e-6 * std::abs(wanted[i])) << name;
  }
  EXPECT_NE(ours, values_in(golden("objectives/wide/model.safetensors")));
}

TEST_F(Quantized, ARunResumesToTheSameBitsAndShipsWhatItTrained) {
  const Words keys = from("wide") + Words{"train.duration=4ba", "checkpoint.every=2ba"};
  ASSERT_TRUE(run(job("nf4_lora", "train", "whole") + keys).exited(0));
  ASSERT_TRUE(run(job("nf4_lora") + keys + Words{"train.duration=2ba"}).exited(0));
  ASSERT_TRUE(run(job("nf4_lora") + keys).exited(0, {"resuming"}));
  EXPECT_EQ(weights(), weights("whole"));
  // Neither needs to be told how the base was quantised.
  for (const std::string shipped : {"model", "adapter"}) {
    const Words plain = {"model.source=out/" + shipped, "model.lora=null", "model.quantize=null", "--json"};
    EXPECT_NEAR(run(job("nf4_lora", "eval") + plain).json()["loss"].number(), status()["eval_loss"].number(), 1e-5);
  }
  const auto reply = [&](const std::string& model) {
    const Outcome said = run({"generate", model, "--tokenizer", golden("gguf/tokenizer").string(), "--prompt", "ABC",
                              "--temperature=0", "--precision=fp32", "--max-tokens=12", "--json"});
    EXPECT_TRUE(said.exited(0));
    return said.out;
  };
  EXPECT_EQ(reply("out/adapter"), reply("out/model"));
}

TEST_F(Quantized, AnAdapterNeverLandsOnOtherWeightsAndIsNeverRoundedAway) {
  const Words keys = from("wide") + Words{"checkpoint.every=1ba"};
  ASSERT_TRUE(run(job("nf4_lora") + keys).exited(0));
  const Words evaluating = job("nf4_lora", "eval") + keys;
  EXPECT_TRUE(run(evaluating + Words{"model.source=out/model"}).exited(2, {"round away", "adapter/"}));
  EXPECT_TRUE(run(evaluating + Words{"train.from=out", "model.quantize=null"}).exited(2, {"add model.quantize=nf4"}));
  EXPECT_TRUE(run({"export", "out", "other", "model.quantize=dequantize"}).exited(2, {"remove model.quantize"}));
  const Words asking = {"generate",         "out",
                        "--tokenizer",      golden("gguf/tokenizer").string(),
                        "--prompt=ABC",     "--temperature=0",
                        "--precision=fp32", "--max-tokens=12"};
  const Outcome packed = run(asking + Words{"--quantize=nf4"});
  EXPECT_TRUE(packed.exited(0, {"is an adapter"}));
  EXPECT_EQ(packed.out, run(asking).out);
}

TEST_F(Quantized, AClassifiersAdapterIsMergedToo) {
  ASSERT_TRUE(run(job("classes_llama") + Words{"model.lora.rank=2", "model.quantize=nf4"}).exited(0));
  ASSERT_TRUE(run({"export", "out/adapter", "merged", "export.dtype=fp32"}).exited(0));
  EXPECT_EQ(values_in(folder_ / "merged/model.safetensors"), values_in(folder_ / "out/model/model.safetensors"));
  EXPECT_EQ(json("merged/config.json")["id2label"]["2"].string(), "good");
}

TEST_F(Quantized, TrainingInFullIsRefusedWithTheRemedy) {
  const Words in_full = {"model.lora=null"};
  EXPECT_TRUE(run(job("nf4_lora") + from("wide") + in_full)
                  .exited(2, {"NF4 cannot train", "model.lora.rank", "remove model.quantize"}));
  const Words stored = job("stored_fp8_lora") + from("narrow_fp8") + in_full;
  EXPECT_TRUE(run(stored).exited(2, {"FP8 cannot train", "model.quantize=dequantize"}));
  ASSERT_TRUE(run(stored + Words{"model.quantize=dequantize"}).exited(0));
  EXPECT_FALSE(json("out/model/config.json")["quantization_config"]);
}

TEST_F(Quantized, LlamasFitOneCardAndThePlanOffersIt) {
  const Words qlora = {"model.lora.rank=16", "model.quantize=nf4"};
  const Words small = {"--device=rtx-4090", "--device-memory=12GiB"};
  write_llama(4096, 14336, 32);
  EXPECT_TRUE(plan(small + Words{qlora[0]}).exited(3, {"model.quantize=nf4"}));
  EXPECT_TRUE(plan(small + qlora).exited(0));
  write_llama(8192, 28672, 80);
  EXPECT_TRUE(plan(Words{"--device=l40s"} + qlora).exited(0));
}

}  // namespace
}  // namespace trireme::test
