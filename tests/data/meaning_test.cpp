// What a row says is what is learnt: it is honoured, or the row is refused with the key that settles it.

#include <fmt/ranges.h>

#include <algorithm>

#include "base/json.h"
#include "data/chat/chat_format.h"
#include "reading.h"
#include "text/named_templates.h"

namespace trireme::test {
namespace {

using Counts = std::map<std::string, int64_t>;

class Meaning : public Reading {
 protected:
  Meaning() {
    settings_.max_length = 512;
    use_turn("{{ m.content }}");
  }

  void use_template(const ChatSource& source) {
    format_.emplace(source, tokenizer_, std::span<const int32_t>(), ChatDate());
    settings_.chat_format = [this] { return &*format_; };
  }
  // A template that writes `turn` for each message `m`, between a header and EOS.
  void use_turn(const std::string& turn, const std::string& start = "") {
    use_template({{start + "{% for m in messages %}{{ m.role }}:\n" + turn +
                       "{{ eos_token }}{% endfor %}{% if add_generation_prompt %}assistant:\n{% endif %}",
                   "t.jinja"}});
  }
  void use_calls(const std::string& arguments) {
    use_turn("{{ m.content }}{% for c in m.tool_calls %}{{ c.function.name }} " + arguments + "{% endfor %}");
  }

  // A question, and an assistant's message with these fields.
  static std::string answered(std::string_view fields, std::string_view columns = "") {
    return fmt::format(R"({{"messages": [{{"role": "user", "content": "a"}}, {{"role": "assistant", {}}}]{}}})", fields,
                       columns);
  }
  static std::string calling(std::string_view arguments, std::string_view more = "", std::string_view columns = "") {
    return answered(
        fmt::format(R"({}"tool_calls": [{{"function": {{"name": "f", "arguments": {}}}}}])", more, arguments), columns);
  }

  std::string text(std::string_view row) { return tokenizer_.decode(read(row)[0].ids); }
  // The targets of all samples.
  std::string learnt(std::string_view rows, const char* name = "rows.jsonl") {
    const SampleSet samples = read(rows, name);
    Ids targets;
    for (int64_t i = 0; i < samples.size(); ++i) targets = joined({targets, as_trained(samples[i]).labels});
    std::erase(targets, kNoTarget);
    return tokenizer_.decode(targets);
  }
  ::testing::AssertionResult refused(const std::string& row, std::initializer_list<std::string_view> words) {
    return refuses([&] { read(row); }, words);
  }

  std::optional<ChatFormat> format_;
};

TEST_F(Meaning, ADocumentHasTheSameWindowsInEveryFormat) {
  settings_.document_length = 16;
  std::string words;
  for (int i = 0; i < 40; ++i) words += "the sea ";
  const SampleSet windows = read(words, "rows.txt");
  EXPECT_EQ(joined(all_ids(windows)), joined({{kBos}, ids_of(words), {kEos}}));
  EXPECT_EQ(windows.longest(), 16);
  EXPECT_EQ(read(R"({"text": ")" + words + R"("})").hash(), windows.hash());
  EXPECT_EQ(read("text\n" + words, "rows.csv").hash(), windows.hash());
  EXPECT_EQ(read(fmt::format(R"({{"input_ids": [{}]}})", fmt::join(joined(all_ids(windows)), ","))).hash(),
            windows.hash());
}

TEST_F(Meaning, AnAnswerIsKeptWholeOrDropped) {
  settings_.document_length = 2;
  settings_.max_length = 4;
  const SampleSet samples = read(R"({"input_ids": [5, 6, 7, 8], "labels": [-100, -100, 7, 8]}
{"input_ids": [5, 6, 7, 8, 9], "completion_mask": [0, 0, 1, 1, 1]}
{"prompt": "the sea", "response": "an oar and a sail"}
)" + answered(R"("content": "b")"));
  EXPECT_EQ(all_ids(samples), (std::vector<Ids>{{5, 6, 7, 8}}));
  EXPECT_EQ(report_.dropped, 3);
  EXPECT_FALSE(report_.has_documents);
}

TEST_F(Meaning, PairsAreChatsWhereTheModelExpectsThemButCompletionsAndTemplatesStayRaw) {
  const std::string raw = "<s> ab</s>";
  const std::string chat = text(answered(R"("content": "b")"));
  const char* const completion = R"({"prompt": "a", "completion": "b"})";
  for (const bool expected : {false, true}) {
    settings_.expects_chats = [=] { return expected; };
    for (const char* row : {R"({"prompt": "a", "response": "b"})", R"({"question": "a", "answer": "b"})",
                            R"({"instruction": "a", "input": "", "output": "b"})"}) {
      EXPECT_EQ(text(row), expected ? chat : raw) << row;
      EXPECT_TRUE(report_.depends_on_chat());
    }
  }
  EXPECT_TRUE(mentions(text(R"({"system": "c", "question": "a", "answer": "b"})"), {"system:\nc"}));
  EXPECT_EQ(text(completion), raw);
  options_.columns = {"x", "y"};
  EXPECT_EQ(text(R"({"x": "a", "y": "b"})"), chat);
  options_ = {.templates = {.prompt = "{x}", .response = "{y}"}};
  EXPECT_EQ(text(R"({"x": "a", "y": "b"})"), raw);

  options_ = {.pair_format = PairFormat::kRaw};
  EXPECT_EQ(text(R"({"question": "a", "answer": "b"})"), raw);
  options_ = {.pair_format = PairFormat::kChat};
  EXPECT_EQ(text(completion), chat);
}

TEST_F(Meaning, AResponseGainsNoSpaceWithAnyTokenizer) {
  settings_.vocabulary = 100'000;
  options_.tokenising = {.bos = "", .eos = ""};
  for (const char* name : {"byte_fallback", "byte_level", "split_regex"}) {
    tokenizer_ = Tokenizer::load(golden("tokenizers") / name);
    for (const std::string response : {"the oar", " the oar", "  the", "\n\nthe", "0.5", "."}) {
      const std::string row = fmt::format(R"({{"prompt": "sea:", "completion": {}}})", json_string(response));
      EXPECT_EQ(text(row), tokenizer_.decode(ids_of("sea:" + response))) << name;
      EXPECT_EQ(read(row)[0].length() - read(row)[0].targets, ids_of("sea:").size()) << name;
    }
  }
}

TEST_F(Meaning, TurnsInAPromptAreNoTargets) {
  const std::string prompt = R"({"system": "s", "prompt": [{"role": "user", "content": "a"}, )"
                             R"({"role": "assistant", "content": "wrong"}, {"role": "user", "content": "c"}], )";
  EXPECT_EQ(learnt(prompt + R"("completion": [{"role": "assistant", "content": "right"}]})"), "right</s>");
  EXPECT_EQ(learnt(prompt + R"("completion": "right"})"), "right</s>");
}

TEST_F(Meaning, ARowLabelledFalseIsLeftOutAndCounted) {
  const std::string rows = R"({"prompt": "a", "completion": "good", "label": true}
{"prompt": "a", "completion": "bad", "label": false})";
  EXPECT_EQ(learnt(rows), "good</s>");
  EXPECT_EQ(report_.undesirable, 1);
  EXPECT_TRUE(report_.unread.empty());
  EXPECT_EQ(learnt("Prompt,Completion,Label\na,good,TRUE\na,bad,False", "rows.csv"), "good</s>");
  EXPECT_EQ(learnt(answered(R"("content": "bad")", R"(, "kto_tag": false)")), "");
  EXPECT_TRUE(refused(R"({"prompt": "a", "completion": "b", "label": 0})", {"'label' is 0", "data.ignore=[label]"}));

  options_.templates.row = "{{ {'prompt': prompt, 'completion': completion} | tojson }}";
  EXPECT_EQ(learnt(rows), "good</s>");
  options_ = {.templates = {.prompt = "{prompt}", .response = "{label}"}};
  EXPECT_EQ(learnt(rows), "true</s>false</s>");
  options_ = {.ignored = {{"label"}}};
  EXPECT_EQ(learnt(rows), "good</s>bad</s>");
  options_ = {.ignored = {.extras = true}};
  EXPECT_EQ(learnt(rows), "good</s>bad</s>");
}

TEST_F(Meaning, AZeroLabelBesideAConversationIsRefused) {
  EXPECT_TRUE(refused(answered(R"("content": "bad")", R"(, "label": 0)"), {"'label' is 0", "data.ignore=[label]"}));
}

TEST_F(Meaning, APairGetsNoSecondChatFormatOrTurnEnd) {
  settings_.expects_chats = [] { return true; };
  const std::string plain = text(R"({"prompt": "a", "response": "b"})");
  EXPECT_TRUE(mentions(plain, {"assistant:"}));
  EXPECT_EQ(text(R"({"prompt": "a", "response": "b</s>"})"), plain);
  EXPECT_EQ(text(R"({"prompt": "a", "response": "b", "tools": "calculator"})"), plain);
  EXPECT_TRUE(refused(R"({"prompt": "user:\na</s>assistant:\n", "response": "b</s>"})", {"</s>", "data.pair_format"}));
}

TEST_F(Meaning, PaddingAtItsEndLeavesADocumentADocument) {
  settings_.max_length = settings_.document_length = 3;
  EXPECT_EQ(read(R"({"input_ids": [5, 6, 7, 8, 9, 0], "labels": [5, 6, 7, 8, 9, -100]})").size(), 2);
  EXPECT_EQ(report_.dropped, 0);
}

TEST_F(Meaning, ArgumentsThatAreNoJsonPassOnlyWithExtrasIgnored) {
  use_calls("{{ c.function.arguments | tojson }}");
  EXPECT_TRUE(refused(calling(R"j("print(1)")j"), {"cannot be read as JSON", "data.ignore=extras"}));
  options_.ignored.extras = true;
  EXPECT_TRUE(mentions(text(calling(R"j("print(1)")j")), {R"j("print(1)")j"}));
}

TEST_F(Meaning, ClassLabelsRefuseAMaskedModel) {
  const char* const row = R"({"text": "the sea", "label": 1})";
  read(row);
  EXPECT_EQ(report_.unread, std::set<std::string>{"label"});
  settings_.masked_lm = true;
  EXPECT_TRUE(refused(row, {"'label' is 1", "classification", "data.ignore=[label]"}));
  EXPECT_TRUE(refused(R"({"input_ids": [5, 6], "label": "calm"})", {"'label' is calm"}));
  EXPECT_TRUE(refused(R"({"text": "the sea", "labels": [0, 3]})", {"data.ignore=[labels]"}));
  options_.ignored.fields = {"label"};
  EXPECT_EQ(read(row).hash(), read(R"({"text": "the sea"})").hash());
}

TEST_F(Meaning, AnImageRefusesAModelThatCanSee) {
  const char* const row = R"({"text": "the sea", "images": ["sea.png"]})";
  const uint64_t blind = read(row).hash();
  settings_.refuses_media = true;
  EXPECT_TRUE(refused(row, {"'images'", "text model", "data.ignore=[images]"}));
  EXPECT_TRUE(refused(R"({"text": "the sea", "Image": {"bytes": "iVBO"}})", {"data.ignore=[image]"}));
  EXPECT_EQ(read(R"({"text": "the sea", "images": [], "video": null})").hash(), blind);
  options_.ignored.fields = {"images"};
  EXPECT_EQ(read(row).hash(), blind);
}

TEST_F(Meaning, RowsPackedBeforehandAreTakenApart) {
  const uint64_t apart = read("{\"input_ids\": [5, 6, 7]}\n{\"input_ids\": [8, 9]}").hash();
  for (const char* borders : {R"("position_ids": [0, 1, 2, 0, 1])", R"("seq_lengths": [3, 2])",
                              R"("cu_seqlens": [0, 3, 5])", R"("document_ids": [4, 4, 4, 1, 1])"})
    EXPECT_EQ(read(fmt::format(R"({{"input_ids": [5, 6, 7, 8, 9], {}}})", borders)).hash(), apart) << borders;
  const std::string padded = R"({"input_ids": [5, 6, 7, 8, 9, 0, 0], "position_ids": [0, 1, 2, 0, 1, 0, 0], )";
  EXPECT_EQ(read(padded + R"("attention_mask": [1, 1, 1, 1, 1, 0, 0]})").hash(), apart);
  settings_.max_length = 3;
  EXPECT_EQ(read(padded + R"("labels": [-100, 6, 7, -100, 9, -100, -100]})").hash(), apart);
  EXPECT_TRUE(refused(R"({"input_ids": [0, 5, 6, 7, 8], "attention_mask": [0, 1, 1, 1, 1], "seq_lengths": [2, 2]})",
                      {"end before its tokens do", "data.ignore"}));
  for (const std::string lengths : {"[2, 1]", "[-1]", "[9223372036854775807]"})
    EXPECT_TRUE(refused(R"({"input_ids": [5, 6], "seq_lengths": )" + lengths + "}", {"data.ignore=[seq_lengths]"}));
}

TEST_F(Meaning, AMarkOnATurnIsHonouredOrRefused) {
  const auto marked = [](const std::string& first, const std::string& second) {
    return answered(fmt::format(R"("content": "six", {}}}, {{"role": "user", "content": "c"}}, )"
                                R"({{"role": "assistant", "content": "ten", {})",
                                first, second));
  };
  EXPECT_EQ(learnt(marked(R"("train": false)", R"("train": true)")), "ten</s>");
  EXPECT_EQ(learnt(marked(R"("loss_mask": 0)", R"("loss_mask": 1)")), "ten</s>");
  EXPECT_EQ(learnt(marked(R"("loss_weight": 0.0)", R"("loss_weight": 1.0)")), "ten</s>");
  EXPECT_TRUE(refused(marked(R"("loss_weight": 0.5)", R"("id": 7)"), {"message 2", "loss_weight 0.5"}));
  const std::string masked = marked(R"("masked": true)", R"("masked": false)");
  EXPECT_TRUE(refused(masked, {"message 2", "'masked': true", "data.ignore=[masked]"}));
  EXPECT_TRUE(refused(answered(R"("content": [{"type": "text", "text": "b", "train": 0}])"), {"'train': 0"}));

  options_.ignored.fields = {"masked"};
  EXPECT_EQ(learnt(masked), "six</s>ten</s>");
  options_.ignored = {};
  use_turn("{{ m.content }}{{ '!' if m.masked }}");
  EXPECT_EQ(learnt(masked), "six!</s>ten</s>");
}

TEST_F(Meaning, OtherUnreadFieldsAreNamed) {
  read(answered(R"("content": "b", "latency": 2.5, "refusal": null)", R"(, "id": 3, "note": "")") + "\n" +
       R"({"question": "a", "answer": "b", "source": "x"})");
  EXPECT_EQ(report_.unread, (std::set<std::string>{"id", "latency", "source"}));
}

TEST_F(Meaning, TheOlderFormOfACallIsACall) {
  const std::string row = answered(R"("content": null, "function_call": {"name": "f", "arguments": "{\"n\": 2}"}}, )"
                                   R"({"role": "function", "name": "f", "content": "done"}, )"
                                   R"({"role": "assistant", "content": "b")",
                                   R"(, "functions": [{"name": "f"}])");
  use_turn("{{ '' + m.content }}");
  EXPECT_TRUE(refused(row, {"leaves out a tool call of message 2", "data.ignore=[function_call]"}));
  options_.ignored.fields = {"function_call"};
  EXPECT_EQ(learnt(row), "</s>b</s>");
  options_.ignored = {};
  use_turn("{{ m.content if m.role != 'function' }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}",
           "{{ tools | tojson }}");
  EXPECT_EQ(learnt(row), R"({"name": "f", "arguments": {"n": 2}}</s>b</s>)");
  EXPECT_TRUE(mentions(text(row), {"tool:\ndone", R"([{"type": "function", "function": {"name": "f"}}])"}));
}

TEST_F(Meaning, ArgumentsReachTheTemplateInTheFormThatItExpects) {
  for (const char* arguments :
       {"{{ c.function.arguments | tojson }}", "{{ c.function.arguments }}", "{{ '' + c.function.arguments }}",
        "{{ '{' }}{% for k, v in c.function.arguments.items() %}\"{{ k }}\": {{ v | tojson }}{% endfor %}}"}) {
    use_calls(arguments);
    for (const char* given : {R"({"at": "sea"})", R"("{\"at\": \"sea\"}")"})
      EXPECT_EQ(learnt(calling(given)), R"(f {"at": "sea"}</s>)") << arguments;
  }
  EXPECT_EQ(learnt(calling(R"("")")), "f {}</s>");
  EXPECT_TRUE(refused(calling(R"("at sea")"), {"arguments of a call in message 2", "JSON"}));

  const std::string compact = calling(R"("{\"at\":\"sea\"}")");
  use_calls("{% set a = c.function.arguments %}{{ a if a is string else a | tojson }}");
  EXPECT_EQ(learnt(compact), R"(f {"at":"sea"}</s>)");
  use_calls("{% set a = c.function.arguments %}{{ a if a is string else a | dictsort | map('join', '=') | join }}");
  EXPECT_EQ(learnt(compact), "f at=sea</s>");
}

TEST_F(Meaning, ACallWithNoContentGetsWhatTheTemplateTestsFor) {
  const std::string call = "{{ m.tool_calls[0].function | tojson if m.tool_calls }}";
  for (const std::string& turn : {"{% if m.content is none %}" + call + "{% else %}{{ '' + m.content }}{% endif %}",
                                  "{{ '' + m.content }}" + call, "{{ m.content }}" + call}) {
    use_turn(turn);
    for (const char* content : {"", R"("content": null, )", R"("content": "", )"})
      EXPECT_EQ(learnt(calling("{}", content)), R"({"name": "f", "arguments": {}}</s>)") << turn << content;
  }
}

TEST_F(Meaning, NumbersKeepTheirDigits) {
  const std::string arguments = R"({"a": 94001112023456789012345, "b": [1.50, -1e3, "7"], "c": 18446744073709551615})";
  use_calls("{{ c.function.arguments | tojson }}");
  const std::string expected = "f " + arguments + "</s>";
  EXPECT_EQ(learnt(calling(arguments, "", R"(, "score": NaN)")), expected);
  EXPECT_EQ(learnt(calling(json_string(arguments))), expected);
  EXPECT_EQ(learnt(answered(R"("content": 1.50)")), "1.50</s>");
  options_.templates.row = "{% if price > 1 and price * 2 == 3 %}{{ row | tojson }}{% endif %}";
  EXPECT_EQ(learnt(calling(arguments, "", R"(, "price": 1.50)")), expected);
}

TEST_F(Meaning, ATurnsTextMayFollowTheResultsOfItsCalls) {
  use_template(
      {{"{% for m in messages if m.role != 'tool' %}{{ m.role }}:\n{% for c in m.tool_calls %}"
        "{{ c.function.name + eos_token + messages[2].content + '\\n' }}{% endfor %}"
        "{{ m.content }}{{ eos_token if m.content }}{% endfor %}{{ 'assistant:\\n' if add_generation_prompt }}",
        "t.jinja"}});
  const auto row = [](std::string_view content) {
    return answered(fmt::format(R"("content": "{}", "tool_calls": [{{"function": {{"name": "f"}}}}]}}, )"
                                R"({{"role": "tool", "content": "12"}}, {{"role": "assistant", "content": "noon")",
                                content));
  };
  EXPECT_EQ(learnt(row("")), "f</s>noon</s>");
  EXPECT_EQ(learnt(row("so")), "f</s>so</s>noon</s>");
}

TEST_F(Meaning, TheLastAnswersReasoningIsNotDroppedUnasked) {
  const std::string within = R"("content": "<think>a dozen</think>\n24")";
  const std::string beside = R"("content": "24", "reasoning_content": "a dozen")";
  EXPECT_EQ(learnt(answered(within)), "<think>a dozen</think>\n24</s>");
  use_turn("{{ m.content.split('</think>')[-1].strip() }}");
  EXPECT_EQ(learnt(answered(R"("content": "<think>\n</think>24", "thinking": " ")")), "24</s>");
  for (const std::string& answer : {within, beside}) {
    options_.ignored = {};
    EXPECT_TRUE(refused(answered(answer), {"t.jinja", "reasoning of message 2", "data.ignore=[reasoning]"}));
    read(answered(answer + R"(}, {"role": "user", "content": "c"}, {"role": "assistant", "content": "d")"));
    EXPECT_EQ(report_.template_drops, (Counts{{"the reasoning of earlier answers", 1}}));
    options_.ignored.fields = {"reasoning"};
    EXPECT_EQ(learnt(answered(answer)), "24</s>");
  }
}

TEST_F(Meaning, AToolThatIsCalledMustBeDefined) {
  const std::string_view tools = R"(, "tools": [{"function": {"name": "g"}}, {"function": {"name": "f"}}])";
  const std::string turn = "{{ m.content }}{% for c in m.tool_calls %}{{ c.function.name }}{% endfor %}";
  use_turn(turn, "{{ tools | tojson }}");
  read(calling("{}", "", tools));
  EXPECT_EQ(report_.template_drops, Counts());

  use_turn(turn, "{{ tools[0] | tojson if tools }}");
  EXPECT_TRUE(refused(calling("{}", "", tools), {"the tool 'f'", "message 2", "data.ignore=[tools]"}));
  EXPECT_TRUE(refused(answered(R"("content": "{\"name\": \"f\"}")", tools), {"the tool 'f'"}));
  read(answered(R"("content": "b")", tools));
  EXPECT_EQ(report_.template_drops, (Counts{{"the definitions of tools", 1}}));
  options_.ignored.fields = {"tools"};
  EXPECT_EQ(learnt(calling("{}", "", tools)), "f</s>");
}

TEST_F(Meaning, OtherTrainersConversationsGiveTheSameSamples) {
  const std::string row = answered(R"("content": "b")");
  const uint64_t expected = read(row + "\n" + row).hash();
  const std::string list = R"([{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}])";
  const std::string indented =
      "[\n {\"from\": \"human\",\n \"value\": \"a\"},\n {\"from\": \"gpt\", \"value\": \"b\"}\n]";
  const std::string parts = answered(R"("content": [{"type": "text", "value": "b"}])");
  for (const std::string& contents : {list + "\n" + list, "[" + list + ",\n" + list + "]", indented + indented,
                                      row + "\n" + list, parts + "\n" + parts})
    EXPECT_EQ(read(contents).hash(), expected) << contents;

  options_.columns.text = "content";
  EXPECT_EQ(read(list).size(), 2);
}

TEST_F(Meaning, EachNamedTemplateIsItsFamilysFormat) {
  const std::map<std::string, std::string> expected = {
      {"chatml",
       "<|im_start|>system\ns<|im_end|>\n<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nb<|im_end|>\n"},
      {"gemma", "<s><start_of_turn>user\ns\n\na<end_of_turn>\n<start_of_turn>model\nb<end_of_turn>\n"},
      {"llama2", "<s>[INST] <<SYS>>\ns\n<</SYS>>\n\na [/INST] b </s>"},
      {"llama3",
       "<s><|start_header_id|>system<|end_header_id|>\n\ns<|eot_id|><|start_header_id|>user<|end_header_id|>\n\n"
       "a<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\nb<|eot_id|>"},
      {"phi3", "<|system|>\ns<|end|>\n<|user|>\na<|end|>\n<|assistant|>\nb<|end|>\n"},
      {"zephyr", "<|system|>\ns</s>\n<|user|>\na</s>\n<|assistant|>\nb</s>\n"}};
  const std::string row = answered(R"("content": "b")", R"(, "system": "s")");
  for (const std::string& name : chat_template_names()) {
    use_template(ChatSource::choose(name, {}, "", "").value());
    EXPECT_EQ(as_vector(read(row)[0].ids), ids_of(expected.at(name))) << name;
    const std::string answer = learnt(row);
    EXPECT_TRUE(answer.starts_with('b') && answer.ends_with('>') && std::ranges::count(answer, '<') == 1) << answer;
  }
}

}  // namespace
}  // namespace trireme::test
