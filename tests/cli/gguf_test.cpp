// GGUF files, held to the checksums of those that llama.cpp has judged; see tools/check_gguf.py.

#include <nlohmann/json.hpp>

#include "cli/program.h"
#include "store/digest.h"

namespace trireme::test {
namespace {

class Gguf : public Program {
 protected:
  static Words tokenizer() { return {"model.tokenizer=" + golden("gguf/tokenizer").string()}; }
  Outcome convert(const fs::path& source, const Words& more = {}) const {
    fs::remove(folder_ / "model.gguf");
    return run(Words{"export", source.string(), "model.gguf"} + tokenizer() + more);
  }
  std::string written() const { return read_file(folder_ / "model.gguf"); }
};

TEST_F(Gguf, EachFamilyGivesTheFileThatLlamaCppComputesRightly) {
  const Json checksums = Json::read(golden("gguf/checksums.json"), "unused");
  ASSERT_GT(checksums.keys().size(), 20);
  for (const std::string& name : checksums.keys()) {
    fs::remove_all(folder_ / "source");
    fs::copy(golden(name), folder_ / "source");
    nlohmann::json config = Json::read(golden(name) / "config.json", "unused").raw();
    config.update(checksums[name]["config"].raw());
    folder_.write("source/config.json", config.dump());
    ASSERT_TRUE(convert("source", {"export.dtype=fp32"}).exited(0)) << name;
    EXPECT_EQ(sha256_hex(written()), checksums[name]["sha256"].string()) << name;
  }
}

TEST_F(Gguf, ARunAnAdapterAndTheirMergeGiveOneFile) {
  const Words lora = {"model.lora.rank=2", "export.dtype=fp32", "checkpoint.every=5ba"};
  ASSERT_TRUE(run(golden_job("train") + lora + tokenizer()).exited(0));
  const Outcome exported = run({"export", "out", "model.gguf"});
  ASSERT_TRUE(exported.exited(0));
  EXPECT_FALSE(mentions(exported.err, {"parameters train"}));
  const std::string of_run = written();
  ASSERT_TRUE(run({"export", "out/model", "merged", "export.dtype=fp32"}).exited(0));
  EXPECT_TRUE(mentions(read_file(folder_ / "merged/README.md"), {"library_name: transformers", "llama model"}));
  for (const char* source : {"out/model", "merged"}) {
    ASSERT_TRUE(convert(source, {"export.dtype=fp32"}).exited(0));
    EXPECT_TRUE(written() == of_run) << source;
  }
}

TEST_F(Gguf, NarrowerTypesTakeFewerBytes) {
  std::vector<size_t> sizes;
  for (const std::string type : {"fp32", "bf16", "fp16", "Q8_0"}) {
    ASSERT_TRUE(convert(golden("models/llama3_1"), {"export.dtype=" + type}).exited(0));
    sizes.push_back(written().size());
  }
  EXPECT_TRUE(sizes[0] > sizes[1] && sizes[1] == sizes[2] && sizes[2] > sizes[3]);
}

TEST_F(Gguf, WhatLlamaCppWouldGetWrongIsRefusedAndLeavesNoFile) {
  EXPECT_TRUE(convert(golden("models/bert")).exited(2, {"language models that generate"}));
  EXPECT_TRUE(convert(golden("models/qwen3_moe")).exited(2, {"dense blocks among those with experts", "as a folder"}));
  const Words other = {"model.tokenizer=" + golden("tokenizers/byte_fallback").string()};
  EXPECT_TRUE(convert(golden("objectives/decoder"), other).exited(2, {"llama.cpp cannot reproduce this tokenizer"}));
  EXPECT_FALSE(fs::exists(folder_ / "model.gguf"));

  folder_.write("model.gguf", "mine");
  EXPECT_TRUE(run({"export", golden("models/llama2").string(), "model.gguf"}).exited(2, {"it exists"}));
  EXPECT_EQ(written(), "mine");
  EXPECT_TRUE(run({"export", golden("models/llama2").string(), "folder", "export.dtype=q8_0"}).exited(2, {".gguf"}));
}

}  // namespace
}  // namespace trireme::test
