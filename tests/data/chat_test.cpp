#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/log.h"
#include "data/chat/chat_format.h"
#include "data/rows/row.h"
#include "data/sample.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

using Texts = std::vector<std::string>;

constexpr ChatDate kDay = std::chrono::year(2024) / 7 / 26;

ChatSource golden_template(const std::string& name) { return ChatSource::read(golden("chat/" + name + ".jinja")); }

ChatRow golden_row(const std::string& name) {
  const auto row = nlohmann::ordered_json::parse(read_file(golden("chat/conversations.json")))[name];
  return {.messages = row["messages"].dump(), .tools = row.contains("tools") ? row["tools"].dump() : ""};
}

// Messages of the user and the assistant in turn.
ChatRow dialogue(const Texts& texts) {
  nlohmann::json messages = nlohmann::json::array();
  for (const std::string& text : texts) {
    messages.push_back({{"role", messages.size() % 2 == 0 ? "user" : "assistant"}, {"content", text}});
  }
  return {.messages = messages.dump()};
}

// The text of each run of targets.
Texts targets_of(const ChatSample& sample, const Tokenizer& tokenizer) {
  Texts texts;
  for (auto end = sample.labels.begin();;) {
    const auto begin = std::find_if(end, sample.labels.end(), [](int32_t label) { return label != kNoTarget; });
    if (begin == sample.labels.end()) return texts;
    end = std::find(begin, sample.labels.end(), kNoTarget);
    EXPECT_TRUE(std::equal(begin, end, sample.ids.begin() + (begin - sample.labels.begin())));
    texts.push_back(tokenizer.decode({begin, end}));
  }
}

class Chat : public ::testing::Test {
 protected:
  Chat() {
    log::set_console([this](log::Level, std::string_view message) { warnings_ += std::string(message) + "\n"; });
  }
  ~Chat() override { log::set_console({}); }

  ChatFormat format(const ChatSource& source) const { return {source, tokenizer_, {}, kDay}; }
  Texts targets(const ChatSource& source, const ChatRow& row) const {
    return targets_of(format(source).encode(row), tokenizer_);
  }
  Texts targets(const std::string& name, const ChatRow& row) const { return targets(golden_template(name), row); }
  std::string text(const std::string& name, const ChatRow& row) const {
    return tokenizer_.decode(format(golden_template(name)).encode(row).ids);
  }
  std::string refusal(const ChatSource& source, const ChatRow& row) const {
    try {
      format(source).encode(row);
    } catch (const BadRow& bad) {
      return bad.problem + "; " + bad.remedy;
    }
    return "accepted";
  }
  // A template that writes `turn` for each message `m`, and then `prompt` if asked.
  static ChatSource each(const std::string& turn, const std::string& prompt = "") {
    return {{"{% for m in messages %}" + turn + "{% endfor %}{% if add_generation_prompt %}" + prompt + "{% endif %}",
             "t.jinja"}};
  }

  const Tokenizer tokenizer_ = Tokenizer::load(golden("tokenizers/split_regex"));
  const std::string end_ = "<|endoftext|>";
  std::string warnings_;
};

TEST_F(Chat, P10TheIdsAreThoseOfTransformersWithOneBos) {
  const Tokenizer other = Tokenizer::load(golden("tokenizers/byte_fallback"));
  for (const Json& one : Json::read(golden("chat/expected_ids.json"), "unused")["cases"].items()) {
    const Tokenizer& tokenizer = one["tokenizer"].string() == "byte_fallback" ? other : tokenizer_;
    const ChatSource source = golden_template(one["template"].string());
    // Some of these templates drop the reasoning, which Transformers allows.
    const ChatSample sample = ChatFormat(source, tokenizer, {}, kDay)
                                  .encode(golden_row(one["conversation"].string()), {.ignored = {.extras = true}});
    EXPECT_EQ(sample.ids, one["ids"].raw().get<std::vector<int32_t>>()) << one.shown();
    ASSERT_EQ(tokenizer.prefix().size(), 1);
    EXPECT_EQ(std::ranges::count(sample.ids, *tokenizer.bos()),
              source.usual.text.find("bos_token") != std::string::npos);
  }
}

TEST_F(Chat, P10ASampleStartsWithThePromptOfInference) {
  for (const char* const name : {"roles", "folded", "bare", "reasoning"}) {
    const ChatFormat chat = format(golden_template(name));
    ChatRow question = dialogue({"Who rows?"});
    question.variables = R"({"enable_thinking": false})";
    const ChatSample sample = chat.encode(dialogue({"Who rows?", "The crew"}));
    const auto first = std::ranges::find_if(sample.labels, [](int32_t label) { return label != kNoTarget; });
    EXPECT_EQ(chat.encode_prompt(question),
              std::vector(sample.ids.begin(), sample.ids.begin() + (first - sample.labels.begin())))
        << name;
  }
}

TEST_F(Chat, P12TheTargetsAreTheAnswersAndTheirEndTokens) {
  const ChatRow row = golden_row("three_turns");
  for (const char* const name : {"roles", "reasoning", "folded"}) {
    EXPECT_EQ(targets(name, row), (Texts{"The crew." + end_, "170, né 海" + end_, "Home" + end_})) << name;
  }
  EXPECT_EQ(warnings_, "");
  EXPECT_EQ(targets("marked", row), (Texts{">The crew." + end_, ">170, né 海" + end_, ">Home" + end_}));
}

TEST_F(Chat, P12ATemplateWithoutMarkersGivesTheAnswersAloneAndAWarning) {
  EXPECT_EQ(targets("bare", dialogue({"Who", "We", "Where", "Home"})), (Texts{"We", "Home"}));
  EXPECT_TRUE(mentions(warnings_, {"bare.jinja", "no end token"}));
}

TEST_F(Chat, P12ContentThatRepeatsOrLooksLikeTheTemplateMisleadsNothing) {
  for (const char* const name : {"roles", "reasoning", "folded"}) {
    EXPECT_EQ(targets(name, golden_row("echoes")),
              (Texts{"assistant" + end_, "a</s>" + end_ + "\n[user]\nuser:\na" + end_}))
        << name;
  }
}

TEST_F(Chat, P12TrimmedAndEmptyTurnsAreFound) {
  EXPECT_EQ(targets("roles", dialogue({" a ", "\n b \n", "", "c", "d", " ", "", ""})),
            (Texts{"b" + end_, "c" + end_, end_, end_}));
}

TEST_F(Chat, P12ReasoningIsATargetWhereTheTemplateKeepsIt) {
  const ChatFormat chat = format(golden_template("reasoning"));
  const ChatSample sample = chat.encode(golden_row("thoughts"));
  EXPECT_EQ(targets_of(sample, tokenizer_), (Texts{"Yes" + end_, "<think>Well</think>\nNo" + end_}));
  EXPECT_EQ(sample.traits, kHasChats | kHasReasoning);
  EXPECT_EQ(targets("reasoning", dialogue({"One?", "<think>Hm</think>\nYes"})), Texts{"<think>Hm</think>\nYes" + end_});

  ChatRow direct = dialogue({"One?", "Yes"});
  EXPECT_EQ(chat.encode(direct).traits, kHasChats | kSkipsThinking);
  direct.variables = R"({"enable_thinking": true})";
  EXPECT_EQ(targets("reasoning", direct), Texts{"<think></think>\nYes" + end_});
}

TEST_F(Chat, P12SpansThatCannotBeToldAreAnError) {
  const ChatRow row = dialogue({"th", "e", "c", "d"});
  EXPECT_TRUE(mentions(refusal(each("{{ m.content }}"), row), {"one token", "between the messages"}));
  EXPECT_TRUE(mentions(refusal(each("{{ m.content if m.role == 'user' or loop.last }}\n"), row),
                       {"t.jinja", "writes nothing of message 2 (assistant)"}));
  EXPECT_TRUE(mentions(refusal(each("{{ messages | join(' ', 'content') }}\n"), row), {"message 2", "two places"}));
  EXPECT_TRUE(mentions(refusal(golden_template("bare"), golden_row("calls")), {"leaves out a tool call of message 2"}));
}

TEST_F(Chat, ToolCallsAreTargetsAndTheirResultsAreNot) {
  const Texts expected = {R"(<call>wind {"at": "Égine", "hour": 6}</call>)" + end_, "Twelve knots" + end_};
  EXPECT_EQ(targets("roles", golden_row("calls")), expected);

  const ChatRow sharegpt{.messages = R"([{"from": "human", "value": "Wind?"},
      {"from": "function_call", "value": "{\"name\": \"wind\", \"arguments\": {\"at\": \"Égine\", \"hour\": 6}}"},
      {"from": "observation", "value": "{\"knots\": 12}"}, {"from": "gpt", "value": "Twelve knots"}])",
                         .tools = json_string(R"([{"name": "wind", "parameters": {"type": "object"}}])")};
  EXPECT_EQ(text("roles", sharegpt), text("roles", golden_row("calls")));
  EXPECT_EQ(targets("roles", sharegpt), expected);
  EXPECT_EQ(warnings_, "");

  // A template that knows no tools still gets the call, as text.
  EXPECT_TRUE(targets("reasoning", {sharegpt.messages}).front().starts_with(R"({"name": "wind", )"));
  EXPECT_TRUE(mentions(refusal(golden_template("reasoning"), sharegpt), {"definition of the tool 'wind'"}));
}

TEST_F(Chat, ANameThatIsRepeatedAboveAResultIsNoTarget) {
  const ChatSource source = each(
      "{{ m.role }}{{ ' of ' ~ loop.previtem.tool_calls[0].function.name if m.role == 'tool' }}\n{{ m.content }}"
      "{% for c in m.tool_calls %}{{ c.function.name }}(){% endfor %}{{ '<stop>' if m.tool_calls else eos_token }}",
      "assistant\n");
  EXPECT_EQ(targets(source, {golden_row("calls").messages}), (Texts{"wind()<stop>", "Twelve knots" + end_}));
}

TEST_F(Chat, RowsWithToolsTakeTheTemplateForTools) {
  const ChatSource both{golden_template("folded").usual, golden_template("roles").usual};
  EXPECT_EQ(tokenizer_.decode(format(both).encode(golden_row("calls")).ids), text("roles", golden_row("calls")));
  EXPECT_EQ(tokenizer_.decode(format(both).encode(dialogue({"a", "b"})).ids), text("folded", dialogue({"a", "b"})));
}

TEST_F(Chat, OtherSpellingsOfARowGiveTheSameText) {
  const std::string expected = text("roles", {.messages = R"([{"role": "system", "content": "S"},
      {"role": "user", "content": "ab"}, {"role": "assistant", "content": "42"}])"});
  const std::string odd =
      R"([{"role": "Human", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
      {"role": "model", "content": 42, "tool_calls": [], "name": null}])";
  EXPECT_EQ(text("roles", {.messages = odd, .tools = "null", .system = "S"}), expected);
  EXPECT_EQ(text("roles", {.messages = json_string(odd), .tools = R"("[]")", .system = "S"}), expected);
  EXPECT_EQ(text("roles", {.messages = R"([{"from": "system", "value": "S"}, {"from": "human", "value": "ab"},
      {"from": "gpt", "value": "42"}])",
                           .system = "S"}),
            expected);
}

TEST_F(Chat, ATurnOfWeight0IsNoTarget) {
  const ChatRow row{.messages =
                        R"([{"role": "user", "content": "a"}, {"role": "assistant", "content": "b", "weight": 0},
      {"role": "user", "content": "c"}, {"role": "assistant", "content": "d", "weight": 1}])"};
  EXPECT_EQ(targets("roles", row), Texts{"d" + end_});
  EXPECT_EQ(targets("marked", row), Texts{">d" + end_});
}

TEST_F(Chat, ABadRowNamesItsMessage) {
  const auto second = [&](const std::string& message) {
    return refusal(golden_template("roles"), {.messages = R"([{"role": "user", "content": "a"}, )" + message + "]"});
  };
  EXPECT_TRUE(mentions(second(R"({"role": "asistant", "content": "b"})"), {"message 2", "\"asistant\""}));
  EXPECT_TRUE(mentions(second(R"({"content": "b"})"), {"message 2", "no role"}));
  EXPECT_TRUE(mentions(second(R"({"role": "assistant"})"), {"message 2 (assistant)", "no content"}));
  EXPECT_TRUE(mentions(second(R"({"role": "assistant", "content": [{"type": "image"}]})"), {"message 2", "image"}));
  EXPECT_TRUE(mentions(second(R"({"role": "assistant", "content": "b", "weight": 0.5})"), {"weight 0.5"}));
  EXPECT_TRUE(mentions(second(R"({"role": "assistant", "tool_calls": [1]})"), {"tool calls [1]"}));
  EXPECT_TRUE(mentions(second(R"({"from": "function_call", "value": "{"})"), {"message 2", "JSON"}));
  EXPECT_TRUE(mentions(second(R"({"role": "user", "content": "b"})"), {"no assistant's turn"}));
  EXPECT_TRUE(mentions(second("3"), {"message 2 is 3"}));
  EXPECT_TRUE(mentions(refusal(golden_template("roles"), {.messages = "[]"}), {"not a list of messages"}));
  EXPECT_TRUE(mentions(refusal(each("\n\n{{ raise_exception('Not ' ~ m.role) }}"), dialogue({"a", "b"})),
                       {"t.jinja:3", "Not user"}));
}

TEST_F(Chat, WhatTheTemplateDropsIsListed) {
  const ChatFormat chat = format(each("{{ m.content ~ eos_token if m.role != 'system' }}"));
  EXPECT_EQ(chat.encode(golden_row("three_turns")).template_drops, Texts{"the text of system messages"});
}

TEST_F(Chat, TheEndTokenIsTheTemplatesOwn) {
  const ChatSource own = each("{{ m.role }}\n{{ m.content }}{{ bos_token }}\n", "assistant\n");
  EXPECT_EQ(format(own).end_ids(), std::vector{*tokenizer_.bos()});
  EXPECT_EQ(targets(own, dialogue({"a", "b", "c", "d"})), (Texts{"b<|begin_of_text|>", "d<|begin_of_text|>"}));

  const ChatSource foreign = each("<|start|>{{ m.role }}\n{{ m.content }}<|stop|> ", "<|start|>assistant\n");
  EXPECT_EQ(targets(foreign, dialogue({"a", "b", "c", "d"})), (Texts{"b<|stop|>", "d<|stop|>"}));
  EXPECT_TRUE(format(foreign).end_ids().empty());
  EXPECT_TRUE(mentions(warnings_, {"<|stop|>", "not one token"}));
}

TEST_F(Chat, TheTemplateSeesTheGivenDate) {
  EXPECT_EQ(tokenizer_.decode(format(each("{{ strftime_now('%d %b %Y %T') }}")).encode_prompt(dialogue({"a"}))),
            "26 Jul 2024 00:00:00");
}

TEST_F(Chat, AVeryLongConversationStaysWithinTheLimits) {
  EXPECT_EQ(targets("roles", dialogue(Texts(10'000, "a"))), Texts(5'000, "a" + end_));
}

TEST_F(Chat, P12OnPublishedTemplates) {
  const std::optional<std::string> samples = environment_variable("TRIREME_SAMPLES");
  if (!samples) GTEST_SKIP() << "TRIREME_SAMPLES is not set";
  const Tokenizer tokenizer = Tokenizer::load(fs::path(*samples) / "tokenizers/SmolLM2");
  for (const char* const name : {"chatml", "qwen2.5", "qwen3"}) {
    const ChatFormat chat(ChatSource::read(fs::path(*samples) / "chat-templates" / (std::string(name) + ".jinja")),
                          tokenizer, {}, kDay);
    EXPECT_EQ(targets_of(chat.encode(golden_row("three_turns")), tokenizer),
              (Texts{"The crew.<|im_end|>", "170, né 海<|im_end|>", "Home<|im_end|>"}))
        << name;
  }
}

}  // namespace
}  // namespace trireme::test
