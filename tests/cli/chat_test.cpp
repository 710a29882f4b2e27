#include "cli/program.h"

namespace trireme::test {
namespace {

// A tiny model that learns one conversation, in which the answer to "And?" depends on the turn before.
class ChatJob : public Program {
 protected:
  ChatJob() {
    write_config(R"("vocab_size": 386, "eos_token_id": 385, "max_position_embeddings": 128)");
    for (const char* const name : {"tokenizer.json", "tokenizer_config.json"}) {
      fs::copy_file(golden("tokenizers/split_regex") / name, folder_ / "tiny" / name);
    }
    folder_.write("rows.jsonl",
                  R"({"messages": [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "We"},)"
                  R"( {"role": "user", "content": "And?"}, {"role": "assistant", "content": "You"}]})"
                  "\n"
                  R"({"conversations": [{"from": "human", "value": "And?"}, {"from": "gpt", "value": "Eh"}]})");
    folder_.write("job.yaml", R"(model: {source: tiny, init: random}
data: {train: rows.jsonl, chat_template: own.jinja}
train: {duration: 100ba, precision: fp32}
optimizer: {lr: 1e-2}
output: out)");
  }

  void write_template(const std::string& end, const std::string& name = "own.jinja") const {
    folder_.write(name, "{% for m in messages %}{{ m.role[0] }}: {{ m.content }} " + end +
                            "\n{% endfor %}{{ 'a:' if add_generation_prompt }}");
  }
  Outcome generate(const Words& more, const std::string& input = "") const {
    folder_.write("input", input);
    return run_command(
        Words{"/bin/sh", "-c", R"(exec "$@" < input)", "sh", path(), "generate", "out/model", "--temperature", "0"} +
        more);
  }
  Json exported(const std::string& name) const { return json("out/model/" + name); }
};

TEST_F(ChatJob, TheModelIsSavedWithItsTemplateAndConverses) {
  write_template("{{ bos_token }}");  // a special token that the model does not yet stop at
  // With the BOS that --raw adds, a prompt written out by hand is the template's own.
  folder_.write("own.jinja", "{{ bos_token }}" + read_file(folder_ / "own.jinja"));
  folder_.write("tiny/chat_template.jinja", "{{ raise_exception('the old one') }}");
  ASSERT_TRUE(run({"train", "job.yaml"}).exited(0));
  EXPECT_EQ(read_file(folder_ / "out/model/chat_template.jinja"), read_file(folder_ / "own.jinja"));
  EXPECT_EQ(exported("config.json")["eos_token_id"].shown(), "[384,385]");

  EXPECT_EQ(generate({"--prompt", "Who?"}).out, "We\n");
  EXPECT_EQ(generate({"--prompt", "Who?", "--json"}).json()["finish"].string(), "eos");
  EXPECT_EQ(generate({}, "Who?\r\n\nAnd?\n/reset\nAnd?\n/exit\nWho?\n").out, "We\nYou\nEh\n");
  EXPECT_EQ(generate({"--chat", "--prompt", "Who?"}, "And?").out, "We\nYou\n");
  EXPECT_EQ(generate({"--raw", "--prompt", "u: Who? <|begin_of_text|>\na:"}).out, " We \n");
  EXPECT_EQ(json_lines(generate({"--json"}, "Who\\\nelse?\nAnd?\n").out).size(), 2);

  std::string many;
  for (int i = 0; i < 12; ++i) many += "Who?\n";
  EXPECT_TRUE(generate({"--max-tokens", "8"}, many).exited(0, {"forgetting the first 1 exchange"}));
  EXPECT_TRUE(generate({}, "Who?\n" + std::string(500, '~')).exited(2, {"stdin:2", "128"}));
  EXPECT_TRUE(generate({"--prompt", "a", "--system", std::string(500, '~')}).exited(2, {"--prompt", "128"}));
  EXPECT_TRUE(generate({"--prompt", "a", "--raw", "--system", "b"}).exited(2, {"--raw", "--system"}));
  EXPECT_TRUE(
      generate({"--prompt", "a", "--chat-template", "tiny"}).exited(2, {"chat_template.jinja:1", "the old one"}));
}

TEST_F(ChatJob, ATurnEndAtWhichTransformersCannotStopIsRefused) {
  const Words training = {"train", "job.yaml", "train.duration=1ba", "--overwrite"};
  const Words chatml = training + Words{"data.chat_template=chatml"};
  EXPECT_TRUE(run(chatml).exited(2, {R"(add "<|im_end|>" to model.added_tokens)", "data.ignore=[turn_end]"}));
  EXPECT_TRUE(run({"plan", "job.yaml", "data.chat_template=chatml"}).exited(2, {"data.ignore=[turn_end]"}));
  EXPECT_TRUE(run(chatml + Words{"model.added_tokens=['<|im_end|>']"}).exited(0));

  write_template("");
  EXPECT_TRUE(run(training).exited(2, {"own.jinja", "no end token", "{{ eos_token }}", "data.ignore=[turn_end]"}));
  for (const char* key : {"data.ignore=[turn_end]", "data.ignore=extras", "data.version=1"})
    EXPECT_TRUE(run(training + Words{key}).exited(0)) << key;
}

TEST_F(ChatJob, AnEndingOfSeveralTokensStillEndsTheReply) {
  write_template("<end>");
  ASSERT_TRUE(run({"train", "job.yaml", "data.ignore=[turn_end]"}).exited(0, {"<end>", "not one token"}));
  EXPECT_EQ(generate({}, "Who?\nAnd?\n").out, "We\nYou\n");
}

TEST_F(ChatJob, AModelThatLearntToAnswerAtOnceIsPromptedSo) {
  folder_.write("rows.jsonl",
                R"({"conversations": [{"from": "human", "value": "Who?"}, {"from": "gpt", "value": "We"}]})");
  fs::copy_file(golden("chat/reasoning.jinja"), folder_ / "own.jinja");
  ASSERT_TRUE(run({"train", "job.yaml", "train.duration=40ba"}).exited(0));
  EXPECT_EQ(exported("tokenizer_config.json")["trireme_prompting"].string(), "chat_without_thinking");
  EXPECT_EQ(generate({"--prompt", "Who?"}).out, "We\n");
}

TEST_F(ChatJob, AModelTrainedOnPlainPromptsIgnoresTheTemplateThatItInherited) {
  write_template("{{ eos_token }}", "tiny/chat_template.jinja");
  folder_.write("rows.jsonl", R"({"prompt": "Who?", "completion": " We"})");
  ASSERT_TRUE(run({"train", "job.yaml", "data.chat_template=null", "train.duration=40ba"}).exited(0));
  EXPECT_EQ(generate({"--prompt", "Who?"}).out, " We\n");
  EXPECT_EQ(generate({"--chat", "--raw"}, "Who?\nWho?\n").out, " We\n We\n");
  EXPECT_TRUE(generate({}).exited(2, {"--prompt is required"}));
  EXPECT_TRUE(generate({"--chat"}, "Who?\n").exited(0));
}

TEST_F(ChatJob, AResumeOnAnotherDayKeepsTheDateAndAnExportTheTemplate) {
  write_template("{{ eos_token }}{{ strftime_now('%d') }}");
  const auto date_after = [&](const char* zone, const char* duration) {
    const ScopedVariable local("TZ", zone);
    EXPECT_TRUE(run({"train", "job.yaml", duration, "checkpoint.every=1ba"}).exited(0));
    const std::string job = read_file(folder_ / "out/job.yaml");
    return job.substr(job.find("chat_date: "), 24);
  };
  // These zones are 26 hours apart.
  const std::string first = date_after("WEST+12", "train.duration=2ba");
  EXPECT_EQ(date_after("EAST-14", "train.duration=4ba"), first);
  EXPECT_EQ(events("step").size(), 4);

  ASSERT_TRUE(run({"export", "out", "copy"}).exited(0));
  for (const char* const name : {"chat_template.jinja", "tokenizer_config.json"}) {
    EXPECT_EQ(read_file(folder_ / "copy" / name), read_file(folder_ / "out/model" / name));
  }
}

TEST_F(ChatJob, WhatCannotChatIsRefused) {
  EXPECT_TRUE(run({"generate", "tiny", "--chat"}).exited(2, {"no chat template", "--chat-template"}));
  folder_.write("bert/config.json",
                R"({"model_type": "bert", "vocab_size": 8, "hidden_size": 16, "num_hidden_layers": 1,
      "num_attention_heads": 1, "intermediate_size": 16, "max_position_embeddings": 16})");
  EXPECT_TRUE(run({"generate", "bert", "--prompt", "a"}).exited(2, {"masked language model"}));
}

TEST_F(ChatJob, P12ARowWhoseTargetsCannotBeFoundIsNamed) {
  folder_.write("own.jinja", "{{ messages[-2].content }}\n{{ messages[-1].content }}{{ eos_token }}");
  EXPECT_TRUE(run({"data", "job.yaml"}).exited(2, {"rows.jsonl:1", "own.jinja", "message 2 (assistant)"}));
}

}  // namespace
}  // namespace trireme::test
