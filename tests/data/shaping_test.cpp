// The keys that decide which rows become samples, how they are tokenised, and which tokens are learnt.

#include <fmt/format.h>

#include <algorithm>

#include "data/chat/chat_format.h"
#include "data/rows/row_slice.h"
#include "reading.h"
#include "text/jinja/template.h"

namespace trireme::test {
namespace {

class Shaping : public Reading {
 protected:
  static constexpr const char* kTwoTurns = R"({"messages": [
      {"role": "user", "content": "the sea"}, {"role": "assistant", "content": "an oar"},
      {"role": "user", "content": "a"}, {"role": "assistant", "content": "the crew"}]})";

  void use_template(const std::string& jinja) {
    format_.emplace(ChatSource{{jinja, "template"}}, tokenizer_, std::span<const int32_t>(), ChatDate());
    settings_.chat_format = [this] { return &*format_; };
  }
  static Ids masked(const Ids& ids) {
    Ids labels(ids.size(), kNoTarget);
    return labels;
  }
  Ids ids(std::string_view row) { return as_vector(read(row)[0].ids); }
  Ids labels(std::string_view row) { return as_trained(read(row)[0]).labels; }
  std::string learnt(std::string_view row) {
    Ids targets = labels(row);
    std::erase(targets, kNoTarget);
    return tokenizer_.decode(targets);
  }
  // Rows whose second id counts from 0.
  static std::string numbered(int count) {
    std::string rows;
    for (int i = 0; i < count; ++i) rows += fmt::format("{{\"input_ids\": [9, {}]}}\n", i);
    return rows;
  }

  std::optional<ChatFormat> format_;
};

TEST_F(Shaping, ASliceRoundsHalvesToEvenAndCountsFromEitherEnd) {
  const auto range = [](std::string_view text, int64_t rows) {
    const RowRange found = RowSlice::parse(text).value().among(rows);
    return std::pair(found.first, std::min(found.end, rows));
  };
  using Range = std::pair<int64_t, int64_t>;
  EXPECT_EQ(range(":95%", 30), Range(0, 28));
  EXPECT_EQ(range("95%:", 10), Range(10, 10));
  EXPECT_EQ(range("-25%:-1", 10), Range(8, 9));
  EXPECT_EQ(range("-20:100", 10), Range(0, 10));
  for (const char* bad : {"", "5", "a:", ":101%", "1:2:3", "0.5%:", "%:"}) EXPECT_FALSE(RowSlice::parse(bad)) << bad;

  options_.rows = "80%:";
  EXPECT_EQ(all_ids(read(numbered(10))), (std::vector<Ids>{{9, 8}, {9, 9}}));
  options_.rows = "1:2";
  EXPECT_EQ(all_ids(read(numbered(3) + "not read")), (std::vector<Ids>{{9, 1}}));
  options_.rows = "";
  EXPECT_EQ(all_ids(read(numbered(5)).first(2)), (std::vector<Ids>{{9, 0}, {9, 1}}));
}

TEST_F(Shaping, ARowTemplateRewritesFiltersAndRefuses) {
  const uint64_t expected = read(R"({"prompt": "the sea:", "response": "an oar"})").hash();
  options_.templates.row =
      "{% if lang == 'en' %}{% set p, r = body.split('|') %}{{ {'prompt': p + ':', 'response': r} | tojson }}{% endif "
      "%}";
  EXPECT_EQ(read("{\"lang\": \"el\"}\n{\"lang\": \"en\", \"body\": \"the sea|an oar\", \"n\": NaN}").hash(), expected);
  EXPECT_EQ(report_.left_out, 1);
  EXPECT_EQ(read("Rowers\nLANG; Body\nen;the sea|an oar\n", "rows.csv").hash(), expected);
  EXPECT_TRUE(refuses([&] { read("\n{\"lang\": \"en\"}"); }, {"rows.jsonl:2", "data.template.row", "body"}));
  options_.templates.row = "{{ {'text': text} }}";
  EXPECT_TRUE(refuses([&] { read("the sea", "rows.txt"); }, {"{'text': 'the sea'}", "tojson"}));
}

TEST_F(Shaping, EosIsNeverDoubledButBosIsOnRequest) {
  const Ids text = ids_of("<s>the sea</s>");
  EXPECT_EQ(ids(R"({"text": "<s>the sea</s>"})"), text);
  EXPECT_EQ(std::ranges::count(ids(R"({"prompt": "a", "response": "b</s>"})"), kEos), 1);
  EXPECT_EQ(std::ranges::count(ids(R"({"prompt": "a</s>", "response": ""})"), kEos), 2);
  options_.tokenising.always_adds_special = true;
  EXPECT_EQ(ids(R"({"text": "<s>the sea</s>"})"), joined({{kBos}, text}));
}

TEST_F(Shaping, TheJobMayChooseBosAndEosAndKeepTheirSpellingsAsText) {
  options_.tokenising = {.bos = "</s>", .eos = ""};
  EXPECT_EQ(ids(R"({"text": "the sea"})"), joined({{kEos}, ids_of("the sea")}));
  options_.tokenising = {.special_as_text = true, .bos = "", .eos = "<s>"};
  const Ids literal = ids(R"({"text": "a </s> b"})");
  EXPECT_EQ(std::ranges::count(literal, kEos), 0);
  EXPECT_EQ(tokenizer_.decode(literal), "a </s> b<s>");
  options_.tokenising.eos = "<end>";
  options_.skip_bad_rows = true;
  EXPECT_TRUE(refuses([&] { read(R"({"text": "a"})"); }, {"data.eos", "'<end>'", "model.added_tokens"}));
}

TEST_F(Shaping, APairTokenisedTogetherIsMaskedByThePromptsOwnLength) {
  options_.tokenising.pair_tokens = PairTokens::kTogether;
  Ids expected = joined({{kBos}, ids_of("the sea and the oar"), {kEos}});
  const char* const row = R"({"prompt": "the se", "response": "a and the oar"})";
  EXPECT_EQ(ids(row), expected);
  std::fill_n(expected.begin(), 1 + ids_of("the se").size(), kNoTarget);
  EXPECT_EQ(labels(row), expected);
}

TEST_F(Shaping, TargetsMayIncludePromptsAndLeaveOutEarlierResponses) {
  const char* const row =
      R"({"turns": [{"input_ids": [1, 7, 8], "labels": [9]}, {"input_ids": [10], "labels": [11, 12]}]})";
  constexpr int32_t x = kNoTarget;
  EXPECT_EQ(labels(row), (Ids{x, x, x, 9, x, 11, 12, kEos}));
  options_.targets = {.prompts_from = 3, .last_response_only = true};
  EXPECT_EQ(labels(row), (Ids{x, 7, 8, x, x, 11, 12, kEos}));
  options_.targets = {.prompts_from = 1, .never = {"eos_token", "mask_token", "8"}};
  EXPECT_EQ(labels(row), (Ids{x, 7, x, 9, 10, 11, 12, x}));
  EXPECT_EQ(labels(R"({"input_ids": [7, 2, 9]})"), (Ids{x, x, 9}));
  options_.targets.never = {"pad_tokn"};
  EXPECT_TRUE(refuses([&] { read(row); }, {"data.targets.never", "pad_tokn"}));

  use_template(kChatTemplate);
  options_.targets = {.last_response_only = true};
  EXPECT_EQ(learnt(kTwoTurns), "the crew</s>");
}

TEST_F(Shaping, AConversationMayBeCutIntoPairsThatAreTokenisedApart) {
  use_template(
      "{% for m in messages %}{{ m.role }}:{{ m.content }}.\n{% endfor %}{{ 'assistant:' if add_generation_prompt }}");
  options_.tokenising.chat_turns = ChatTurns::kPairs;
  settings_.max_length = 128;
  const std::vector<Ids> parts = {ids_of("user:the sea.\nassistant:"), ids_of("an oar.\n"),
                                  ids_of("user:a.\nassistant:"), ids_of("the crew.\n")};
  EXPECT_EQ(ids(kTwoTurns), joined({joined(parts), {kEos}}));
  EXPECT_EQ(labels(kTwoTurns), joined({masked(parts[0]), parts[1], masked(parts[2]), parts[3], {kEos}}));

  use_template("{% for m in messages %}{{ m.content }}{% endfor %}{{ '?' if add_generation_prompt }}");
  EXPECT_TRUE(refuses([&] { read(kTwoTurns); }, {"before message 2", "data.chat_turns"}));
}

TEST_F(Shaping, ATemplateMayLayOutItsTokensItself) {
  use_template(
      "{{ messages[0].content }}{{ token_break }}{% generation %}{{ messages[1].content }}{{ token_seam }}a"
      "{% endgeneration %}{{ token_break }}{{ eos_token }}");
  const char* const row = R"({"messages": [{"role": "user", "content": "th"}, {"role": "assistant", "content": "e"}]})";
  const Ids answer = joined({ids_of("e"), {tokenizer_.token_id("a").value()}});
  EXPECT_EQ(ids(row), joined({ids_of("th"), answer, {kEos}}));
  EXPECT_EQ(labels(row), joined({masked(ids_of("th")), answer, {kNoTarget}}));

  use_template(kChatTemplate);
  options_.tokenising.special_as_text = true;
  const char* const spelt =
      R"({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b</s>c"}]})";
  EXPECT_EQ(std::ranges::count(ids(spelt), kEos), 2);
  EXPECT_EQ(learnt(spelt), "b</s>c</s>");
}

TEST_F(Shaping, TheJobsTemplateMayBeInlineOrAFallbackAndHaveAPrelude) {
  const TokenizerSource with_own{.files = {{"chat_template.jinja", "\n{{ own }}"}}};
  const auto text = [](const fs::path& own, const TokenizerSource& model, const std::string& prelude) {
    return ChatSource::choose(own, model, "{{ fallback }}", prelude).value().usual.text;
  };
  EXPECT_EQ(text("{{ job }}", with_own, ""), "{{ job }}");
  EXPECT_EQ(text("", {}, ""), "{{ fallback }}");
  EXPECT_EQ(jinja::Template(text("", with_own, "{% set own = 7 %}"), "").render("{}"), "\n7");
}

TEST_F(Shaping, ACutSampleMayKeepItsEndOrEndWithEos) {
  settings_.max_length = 3;
  const char* const row = R"({"input_ids": [5, 6, 7, 8, 9]})";
  options_.long_samples = LongSamples::kTruncateLeft;
  EXPECT_EQ(labels(row), (Ids{kNoTarget, 8, 9}));
  options_.long_samples = LongSamples::kTruncate;
  options_.cut_end = CutEnd::kEos;
  EXPECT_EQ(labels(row), (Ids{kNoTarget, 6, kEos}));
  options_.cut_end = CutEnd::kMaskedEos;
  EXPECT_EQ(ids(row), (Ids{5, 6, kEos}));
  EXPECT_EQ(labels(row), (Ids{kNoTarget, 6, kNoTarget}));
  EXPECT_EQ(labels(R"({"input_ids": [5, 6, 7]})"), (Ids{kNoTarget, 6, 7}));
}

TEST_F(Shaping, RowsWithNothingToLearnMayBeDropped) {
  settings_.max_length = 4;
  options_.drop_empty = true;
  options_.long_samples = LongSamples::kTruncate;
  const SampleSet samples = read(R"({"prompt": "a", "response": ""}
{"prompt": "the sea and the oar and the crew", "response": "a"}
{"prompt": "", "response": "a"}
{"text": ""})");
  EXPECT_EQ(all_ids(samples), std::vector<Ids>{joined({{kBos}, ids_of("a"), {kEos}})});
  EXPECT_EQ(ReadReport::parse(report_.json()).empty, 3);
}

TEST_F(Shaping, JoinedRowsAreCutIntoFullBlocksWithinEachGroup) {
  settings_.max_length = 4;
  options_.join_rows = 3;
  const SampleSet samples = read(numbered(7));
  EXPECT_EQ(all_ids(samples), (std::vector<Ids>{{9, 0, 9, 1}, {9, 3, 9, 4}}));
  EXPECT_EQ(as_trained(samples[1]).labels, (Ids{kNoTarget, 3, 9, 4}));
  EXPECT_EQ(report_.left_over, 6);

  const Ids lines = joined({{kBos}, ids_of("the sea\n"), {kBos}, ids_of("\n"), {kBos}, ids_of("an oar")});
  settings_.max_length = std::ssize(lines);
  options_.text_unit = TextUnit::kRawLine;
  options_.tokenising.eos = "";
  EXPECT_EQ(all_ids(read("the sea\r\n\nan oar", "rows.txt")), std::vector<Ids>{lines});
}

TEST_F(Shaping, APadTokenIsAddedOnlyWhereThereIsNone) {
  TokenizerSource source = TokenizerSource::read(golden("tokenizers/byte_fallback"));
  ASSERT_FALSE(tokenizer_.pad());
  source.pad_token = "[PAD]";
  EXPECT_EQ(Tokenizer::load(source).pad(), tokenizer_.size());
  source.files = source.files_to_export();
  source.pad_token = "<other>";
  const Tokenizer exported = Tokenizer::load(source);
  EXPECT_EQ(exported.pad(), tokenizer_.size());
  EXPECT_EQ(exported.size(), tokenizer_.size() + 1);
}

}  // namespace
}  // namespace trireme::test
