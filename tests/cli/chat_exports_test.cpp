// An exported chat model stops where its template ends a turn.

#include <nlohmann/json.hpp>

#include "cli/program.h"
#include "cli/tensor_values.h"

namespace trireme::test {
namespace {

// A base that stops at <|endoftext|>, and a template whose turns end with a token that it has never seen.
class ChatExports : public Program {
 protected:
  ChatExports() {
    write_config(R"("vocab_size": 386, "eos_token_id": 385, "max_position_embeddings": 128)");
    for (const char* const name : {"tokenizer.json", "tokenizer_config.json"})
      fs::copy_file(golden("tokenizers/split_regex") / name, folder_ / "tiny" / name);
    folder_.write("rows.jsonl",
                  R"({"messages": [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "We"}]})");
    folder_.write("job.yaml", R"(model: {source: base/model, lora: {}}
data: {train: rows.jsonl, eval: rows.jsonl, chat_template: own.jinja}
train: {duration: 60ba, precision: fp32}
optimizer: {lr: 1e-2}
eval: {every: null}
output: out)");
    folder_.write("text.jsonl", R"({"text": "Who?"})");
    folder_.write("base.yaml", "{model: {source: tiny, init: random}, data: {train: text.jsonl}, output: base}");
    EXPECT_TRUE(run({"train", "base.yaml"}).exited(0));
  }

  void write_template(const std::string& end) const {
    folder_.write("own.jinja", "{{ eos_token }}{% for m in messages %}{{ m.role[0] }}: {{ m.content }}" + end +
                                   "\n{% endfor %}{{ 'a:' if add_generation_prompt }}");
  }
  Outcome generate(const std::string& model, const Words& more = {}) const {
    return run(Words{"generate", model, "--temperature", "0", "--prompt", "Who?", "--json"} + more);
  }
};

TEST_F(ChatExports, ANewTurnEndTrainsItsRowsAndTheModelIsMergedToStopAtIt) {
  write_template("<|begin_of_text|>");
  ASSERT_TRUE(run({"train", "job.yaml"}).exited(0, {"does not stop at <|begin_of_text|>"}));
  EXPECT_EQ(json("out/adapter/adapter_config.json")["trainable_token_indices"].raw().dump(),
            R"({"lm_head":[384,385],"model.embed_tokens":[384,385]})");
  EXPECT_EQ(json("out/model/config.json")["eos_token_id"].shown(), "[384,385]");
  EXPECT_EQ(json("out/model/tokenizer_config.json")["eos_token"].string(), "<|begin_of_text|>");
  const Values before = values_in(folder_ / "base/model/model.safetensors");
  const Values after = values_in(folder_ / "out/model/model.safetensors");
  for (const char* table : {"model.embed_tokens.weight", "lm_head.weight"})
    EXPECT_EQ(std::ranges::mismatch(before.at(table), after.at(table)).in1 - before.at(table).begin(), 384 * 32);

  for (const std::string model : {"out/model", "out/adapter"}) {
    EXPECT_EQ(generate(model).json()["finish"].string(), "eos") << model;
    // With the export's own template, which must still write the old EOS.
    const Words as_shipped = {"model.source=" + model, "model.lora=null", "data.chat_template=null", "--json"};
    EXPECT_NEAR(run(Words{"eval", "job.yaml"} + as_shipped).json()["loss"].number(), status()["eval_loss"].number(),
                1e-5);
  }
  EXPECT_NEAR(run({"eval", "job.yaml", "train.from=out", "--json"}).json()["loss"].number(),
              status()["eval_loss"].number(), 1e-5);
  ASSERT_TRUE(run({"train", "job.yaml", "model.source=out/adapter", "output=on", "eval.first=true"}).exited(0));
  EXPECT_NEAR(events("eval", "on").front()["loss"].number(), status()["eval_loss"].number(), 1e-5);
  ASSERT_TRUE(run({"export", "out", "again"}).exited(0));
  EXPECT_EQ(read_file(folder_ / "again/model.safetensors"), weights());
  EXPECT_TRUE(
      run({"train", "job.yaml", "train.duration=62ba", "--ranks=2", "parallel.tensor=2"}).exited(0, {"resuming"}));
}

TEST_F(ChatExports, AnAddedTurnEndIsSpecialAndOnlyTheRowsTrain) {
  write_template("<end>");
  ASSERT_TRUE(run({"train", "job.yaml", "model.added_tokens=['<end>', '<tool>']"})
                  .exited(0, {"parameters train, with the rows of 3 tokens"}));
  const std::vector<Json> added = json("out/model/tokenizer.json")["added_tokens"].items();
  EXPECT_TRUE(added.at(2)["special"].boolean());
  EXPECT_FALSE(added.at(3)["special"].boolean());
  const Json config = json("out/adapter/adapter_config.json");
  EXPECT_EQ(config["trainable_token_indices"]["lm_head"].shown(), "[385,386,387]");
  EXPECT_FALSE(config["modules_to_save"]);
  EXPECT_EQ(generate("out/adapter").json()["finish"].string(), "eos");
}

TEST_F(ChatExports, ABaseWhoseGenerationConfigListsNoEosStopsNowhereAndSoIsMerged) {
  write_template("{{ eos_token }}");
  folder_.write("base/model/generation_config.json", R"({"do_sample": false})");
  ASSERT_TRUE(run({"train", "job.yaml", "train.duration=2ba"}).exited(0, {"does not stop at"}));
  EXPECT_TRUE(has("out/model/config.json") && has("out/adapter/adapter_config.json"));
  EXPECT_EQ(json("out/model/generation_config.json")["eos_token_id"].integer(), 385);
}

TEST_F(ChatExports, AKnownTurnEndLeavesAPlainAdapterThatKnowsItsBase) {
  write_template("{{ eos_token }}");
  ASSERT_TRUE(run({"train", "job.yaml", "train.duration=2ba"}).exited(0));
  EXPECT_FALSE(json("out/model/adapter_config.json")["trainable_token_indices"]);
  EXPECT_FALSE(has("out/adapter"));
  ASSERT_TRUE(run({"train", "base.yaml", "train.seed=1", "--overwrite"}).exited(0));
  EXPECT_TRUE(generate("out/model").exited(2, {"not the weights that the adapter", "--no-verify-base"}));
  EXPECT_TRUE(generate("out/model", {"--no-verify-base"}).exited(0));
}

}  // namespace
}  // namespace trireme::test
