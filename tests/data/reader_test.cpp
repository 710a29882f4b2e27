#include <algorithm>

#include "base/threads.h"
#include "data/chat/chat_format.h"
#include "reading.h"

namespace trireme::test {
namespace {

class Reader : public Reading {};

TEST_F(Reader, TheResponseAndItsEosAreTheTargets) {
  const Ids prompt = ids_of("the sea");
  const Ids response = ids_of("an oar");  // with the space that this tokenizer puts at a text's start
  for (const char* row :
       {R"({"prompt": "the sea", "response": " an oar"})", R"({"question": "the sea", "answer": " an oar", "id": 3})",
        R"({"instruction": "the sea", "input": "", "output": " an oar"})"}) {
    const SampleSet samples = read(row);
    EXPECT_EQ(as_vector(samples[0].ids), joined({{kBos}, prompt, response, {kEos}}));
    EXPECT_EQ(as_trained(samples[0]).labels, joined({Ids(1 + prompt.size(), kNoTarget), response, {kEos}}));
    EXPECT_EQ(samples.targets(), response.size() + 1);
  }
  const uint64_t usual = read(R"({"prompt": "the sea", "completion": "an oar"})").hash();
  options_.columns = {"a", "b"};
  EXPECT_EQ(read(R"({"a": "the sea", "b": "an oar", "text": "no"})").hash(), usual);
}

TEST_F(Reader, TextHasOneBosWhetherOrNotItSpellsOne) {
  EXPECT_EQ(as_vector(read(R"({"text": "the sea"})")[0].ids), joined({{kBos}, ids_of("the sea"), {kEos}}));
  for (const char* row : {R"({"text": "<s>the sea"})", R"({"prompt": "<s>the", "response": "sea"})"}) {
    const SampleSet samples = read(row);
    EXPECT_EQ(samples[0].ids.front(), kBos);
    EXPECT_EQ(std::ranges::count(samples[0].ids, kBos), 1);
  }
}

TEST_F(Reader, IdsAreTakenAsTheyAreAndNeedNoTokenizer) {
  settings_.tokenizer = nullptr;
  const SampleSet samples = read(R"({"input_ids": [7, 8, 499]}
{"input_ids": [7, 8, 9], "labels": [7, -100, 3]})");
  EXPECT_EQ(as_trained(samples[0]).labels, (Ids{kNoTarget, 8, 499}));
  EXPECT_EQ(as_trained(samples[1]).labels, (Ids{7, kNoTarget, 3}));
  EXPECT_EQ(samples.targets(), 3);
}

// A model without a pad token pads with EOS.
TEST_F(Reader, PaddingGoesByPositionSoARealEosStaysATarget) {
  const SampleSet samples = read(R"({"input_ids": [2, 7, 8, 2, 2, 2], "attention_mask": [0, 1, 1, 1, 0, 0]})");
  EXPECT_EQ(as_trained(samples[0]).labels, (Ids{kNoTarget, 8, kEos}));
}

TEST_F(Reader, OtherToolsTargetMasksAreApplied) {
  EXPECT_EQ(as_trained(read(R"({"input_ids": [7, 8, 9], "completion_mask": [0, 0, 1]})")[0]).labels,
            (Ids{kNoTarget, kNoTarget, 9}));
}

TEST_F(Reader, TruncationIsCounted) {
  settings_.max_length = 3;
  options_.long_samples = LongSamples::kTruncate;
  const SampleSet samples = read(R"({"input_ids": [1, 2, 3]}
{"input_ids": [1, 2, 3, 4], "labels": [-100, -100, -100, 4]})");
  EXPECT_EQ(samples.truncated(), 1);
  EXPECT_EQ(samples.without_targets(), 1);
  EXPECT_EQ(samples.longest(), 3);
}

TEST_F(Reader, AnIdOutsideTheEmbeddingNamesTheTokenAndTheRow) {
  EXPECT_TRUE(
      refuses([&] { read("\n{\"input_ids\": [1, 500]}"); }, {"rows.jsonl:2", "input_ids[1] is 500", "0 to 499"}));
  EXPECT_TRUE(refuses([&] { read(R"({"input_ids": [1, 2], "labels": [1, -1]})"); }, {"labels[1] is -1"}));
  const int32_t id = ids_of("the").front();
  settings_.vocabulary = id;
  EXPECT_TRUE(
      refuses([&] { read(R"({"text": "the"})"); }, {"rows.jsonl:1", tokenizer_.token_text(id), std::to_string(id)}));
}

TEST_F(Reader, BadRowsNameTheirLine) {
  const auto refuses_second = [&](const std::string& row, std::string_view words) {
    return refuses([&] { read("{\"text\": \"fine\"}\n" + row + "\n{broken too"); }, {"rows.jsonl:2", words});
  };
  set_thread_count(3);
  EXPECT_TRUE(refuses_second(R"({"text": "cut)", "not valid JSON"));
  EXPECT_TRUE(refuses_second(R"([{"text": "a"}])", "one whole object per line"));
  EXPECT_TRUE(refuses_second("{\"text\": \"\xff\"}", "UTF-8"));
  EXPECT_TRUE(refuses_second(R"({"text": "\ud800"})", "surrogate"));
  EXPECT_TRUE(refuses_second(R"({"q": "a", "r": "b"})", "'q' and 'r'"));
  EXPECT_TRUE(refuses_second(R"({"prompt": "a", "response": null})", "'response' holds null"));
  EXPECT_TRUE(refuses_second(R"({"text": "a", "text": "b"})", "twice"));
  EXPECT_TRUE(refuses_second(R"({"prompt": "a", "response": "b", "history": [["c", "d"]]})", "'history'"));
  EXPECT_TRUE(refuses_second(R"({"text": NaN})", "'text' holds null"));
  EXPECT_TRUE(refuses_second(R"({"messages": []})", "messages is empty"));
  EXPECT_TRUE(refuses_second(R"({"messages": [{"role": "user", "content": "a"}]})", "data.chat_template"));
  EXPECT_TRUE(refuses_second(R"({"prompt": "a", "chosen": "b", "rejected": "c"})", "dpo or reward"));
  EXPECT_TRUE(refuses_second(R"({"TEXT": "a", "Text": "b"})", "twice"));
  EXPECT_TRUE(refuses_second("{'text': 'a'}", "Python dict"));
  EXPECT_TRUE(refuses_second(R"({"text": "a", })", "comma at its end"));
  EXPECT_TRUE(refuses_second("{\"a\": " + std::string(2000, '[') + std::string(2000, ']') + "}", "1024 levels"));
  EXPECT_TRUE(refuses_second(R"({"input_ids": []})", "empty"));
  EXPECT_TRUE(refuses_second(R"({"input_ids": [1.5]})", "1.5"));
  EXPECT_TRUE(refuses_second(R"({"input_ids": [1, 2], "labels": [1]})", "2 input_ids but 1 labels"));
  EXPECT_TRUE(refuses_second(R"({"input_ids": [1, 2, 3], "attention_mask": [1, 0, 1]})", "attention_mask"));
}

TEST_F(Reader, WhatCouldBeReadInTwoWaysIsRefused) {
  EXPECT_TRUE(refuses([&] { read(R"({"tokens": [1, 2, 3]})"); }, {"token ids, or codes", "data.columns.ids"}));
  EXPECT_TRUE(refuses([&] { read(R"({"text": ["the", "sea"]})"); }, {"holds a list"}));
  EXPECT_TRUE(refuses([&] { read(R"({"messages": [{"role": "user", "content": "a"}], "response": "b"})"); },
                      {"'response' would be left out"}));
}

TEST_F(Reader, LineEndsBlocksAndThreadsChangeNothing) {
  std::string clean;
  std::string windows = "\xef\xbb\xbf";
  for (int i = 0; i < 30'000; ++i) {
    const std::string row =
        R"({"note": "long enough to cross a block", "input_ids": [5, )" + std::to_string(i % 500) + "]}";
    clean += row + "\n";
    windows += (i > 0 ? "\r\n \r\n" : "") + row;
  }
  set_thread_count(1);
  const SampleSet expected = read(clean);
  set_thread_count(3);
  EXPECT_EQ(expected.size(), 30'000);
  EXPECT_EQ(expected[29'999].ids[1], 499);
  EXPECT_EQ(read(windows).hash(), expected.hash());
  EXPECT_TRUE(refuses([&] { read(clean + "oops"); }, {"rows.jsonl:30001"}));
}

TEST_F(Reader, NumbersAreTakenAsWrittenAndNamesInAnyCase) {
  EXPECT_EQ(read(R"({"Question ": 1.50, "ANSWER": 12345678901234567890123, "score": NaN})").hash(),
            read(R"({"question": "1.50", "answer": "12345678901234567890123"})").hash());
  EXPECT_EQ(read(R"({"input_ids": [5.0, 6], "attention_mask": [true, false], "labels": null})").hash(),
            read(R"({"input_ids": "[5]"})").hash());
}

TEST_F(Reader, SkippedRowsAreCountedAndNamed) {
  options_.skip_bad_rows = true;
  const SampleSet samples = read("{\"text\": \"a\"}\noops\n\n{\"input_ids\": [999]}\n{\"text\": \"b\"}");
  EXPECT_EQ(samples.size(), 2);
  EXPECT_EQ(report_.rows, 4);
  EXPECT_EQ(report_.skipped, 2);
  ASSERT_EQ(report_.notes.size(), 2);
  EXPECT_EQ(report_.notes[1].position, ":4");
  EXPECT_TRUE(mentions(report_.notes[1].text, {"input_ids[0] is 999"}));
}

TEST_F(Reader, LikelySlipsAreNotedOnce) {
  read(R"({"question": "a", "answer": "b", "text": "c"}
{"question": "a", "text": "c"}
{"question": "a", "answer": ""}
{"question": "a", "answer": ""}
{"text": "c"})");
  ASSERT_EQ(report_.notes.size(), 3);
  EXPECT_TRUE(mentions(report_.notes[0].position + report_.notes[0].text, {":1", "their 'text' is not used"}));
  EXPECT_TRUE(mentions(report_.notes[1].position + report_.notes[1].text, {":2", "its 'text'", "their 'question'"}));
  EXPECT_TRUE(mentions(report_.notes[2].position + report_.notes[2].text, {":3", "response is empty"}));
}

TEST_F(Reader, ATemplateJoinsColumns) {
  const uint64_t expected = read(R"({"prompt": "{sea} 3: oar?", "response": "yes"})").hash();
  options_.templates.prompt = "{{{Topic}}} {n}: {question}";
  EXPECT_EQ(read(R"({"topic": "sea", "n": 3, "question": "oar?", "answer": "yes"})").hash(), expected);
  EXPECT_EQ(read("topic;n;question;answer\nsea;3;oar?;yes", "rows.csv").hash(), expected);
  EXPECT_TRUE(
      refuses([&] { read(R"({"topic": "sea", "question": "a", "answer": "b"})"); }, {"rows.jsonl:1", "no column 'n'"}));
  EXPECT_TRUE(refuses([&] { read(R"({"topic": "", "n": 3, "question": "a", "answer": "b", "output": "c"})"); },
                      {"data.columns.response"}));
}

TEST_F(Reader, OneAlpacaRowDecidesHowTheWholeSetIsPrompted) {
  const std::string without = R"({"instruction": "row", "input": "", "output": "yes"})";
  const std::string with = R"({"instruction": "row", "input": "the sea", "output": "yes"})";
  settings_.max_length = 512;
  const SampleSet stanford = read(without + "\n" + with);
  EXPECT_EQ(report_.found_alpaca, AlpacaStyle::kStanford);
  EXPECT_EQ(report_.rows, 2);
  EXPECT_TRUE(mentions(tokenizer_.decode(stanford[0].ids), {"the request.\n\n### Instruction:\nrow\n\n### Response:"}));
  EXPECT_TRUE(mentions(tokenizer_.decode(stanford[1].ids),
                       {"paired with an input", "row\n\n### Input:\nthe sea\n\n### Response:"}));
  EXPECT_EQ(tokenizer_.decode(stanford[1].ids.last(stanford[1].targets)), "yes</s>");

  const ChatFormat format({.usual = {kChatTemplate, "a template"}}, tokenizer_, {}, {});
  settings_.chat_format = [&] { return &format; };
  settings_.expects_chats = [] { return true; };
  const uint64_t chat =
      read(R"({"messages": [{"role": "system", "content": "be brief"}, {"role": "user", "content": "a"}, )"
           R"({"role": "assistant", "content": "b"}, {"role": "user", "content": "row\n\nthe sea"}, )"
           R"({"role": "assistant", "content": "yes"}]})")
          .hash();
  EXPECT_EQ(read(R"({"system": "be brief", "history": [["a", "b"]], )" + with.substr(1)).hash(), chat);
  EXPECT_TRUE(report_.depends_on_chat());

  options_.alpaca = AlpacaStyle::kPlain;
  EXPECT_EQ(read(with).hash(), read(R"({"prompt": "row\n\nthe sea", "completion": "yes"})").hash());
}

TEST_F(Reader, LongSamplesAreCutIntoWindowsDroppedOrRefused) {
  const std::string rows = R"({"input_ids": [1, 2, 3, 4, 5, 6, 7]})"
                           "\n"
                           R"({"input_ids": [8, 9, 10]})";
  settings_.max_length = 3;
  options_.long_samples = LongSamples::kWindows;
  EXPECT_EQ(all_ids(read(rows)), (std::vector<Ids>{{1, 2, 3}, {4, 5, 6}, {7}, {8, 9, 10}}));
  options_.window_overlap = 1;
  const SampleSet overlapping = read(rows);
  EXPECT_EQ(all_ids(overlapping), (std::vector<Ids>{{1, 2, 3}, {3, 4, 5}, {5, 6, 7}, {8, 9, 10}}));
  EXPECT_EQ(overlapping.targets(), 6 + 2);

  options_.long_samples = LongSamples::kDrop;
  EXPECT_EQ(all_ids(read(rows)), (std::vector<Ids>{{8, 9, 10}}));
  EXPECT_EQ(report_.dropped, 1);
  options_.long_samples = LongSamples::kRefuse;
  EXPECT_TRUE(refuses([&] { read(rows); }, {"rows.jsonl:1", "7 tokens", "data.long_samples"}));
}

class MaskedReader : public Reading {
 protected:
  MaskedReader() {
    folder_.write("codes/vocab.txt", "[PAD]\n[CLS]\n[SEP]\n[MASK]\n[UNK]\nbirth\nschool\nJob.1\n250.00\n");
    tokenizer_ = Tokenizer::load(folder_ / "codes");
    settings_.masked_lm = true;
    settings_.special_ids = {0, 1, 2, 3, 4};
    settings_.channels = {{"token_type_ids", 2}};
  }
};

TEST_F(MaskedReader, EveryWindowHasItsClsAndSepAndNeitherIsACandidate) {
  settings_.max_length = 4;
  const std::string row = R"({"text": "[CLS] birth school birth [SEP]"})";
  options_.long_samples = LongSamples::kTruncate;
  EXPECT_EQ(all_ids(read(row)), (std::vector<Ids>{{1, 5, 6, 2}}));
  options_.long_samples = LongSamples::kAuto;
  const SampleSet samples = read(row);
  EXPECT_EQ(all_ids(samples), (std::vector<Ids>{{1, 5, 6, 2}, {1, 5, 2}}));
  EXPECT_TRUE(samples.draws_masks());
  EXPECT_EQ(samples[0].labelled, 2);
  EXPECT_EQ(samples[1].label(2), kNoTarget);
  EXPECT_TRUE(refuses([&] { read(R"({"question": "a", "answer": "b"})"); }, {"masked model", "data.template.text"}));
}

TEST_F(MaskedReader, RowsWithLabelsAreAlreadyMaskedAndNotShifted) {
  const SampleSet samples =
      read(R"({"input_ids": [3, 5, 3, 0], "labels": [6, -100, 7, 0], "attention_mask": [1, 1, 1, 0]})");
  EXPECT_FALSE(samples.draws_masks());
  EXPECT_EQ(samples[0].prediction, Prediction::kInPlace);
  EXPECT_EQ(samples.targets(), 2);
  EXPECT_EQ(as_trained(samples.at(0, 7)).ids, (Ids{3, 5, 3}));
}

TEST_F(MaskedReader, EventCodesAreLookedUpWholeWithTheirChannels) {
  settings_.channels.push_back({"age", 100});
  const SampleSet samples =
      read(R"({"codes": ["birth", "Job.1", 250.00, "moved"], "age": [0, 21, 50, 51], "segment_ids": 1})");
  EXPECT_EQ(as_vector(samples[0].ids), (Ids{1, 5, 7, 8, 4, 2}));
  EXPECT_EQ(as_vector(samples[0].channels), (Ids{0, 1, 1, 1, 1, 0, 0, 0, 21, 50, 51, 0}));
  EXPECT_EQ(report_.unknown, 1);
  EXPECT_EQ(read("codes,age,token_type_ids\nbirth Job.1 250.00 moved,0 21 50 51,1", "rows.csv").hash(), samples.hash());

  EXPECT_TRUE(
      refuses([&] { read(R"({"codes": ["birth", "school"], "age": [0, 100]})"); }, {"rows.jsonl:1", "age[1] is 100"}));
  EXPECT_TRUE(refuses([&] { read(R"({"codes": ["birth"], "age": [0, 1]})"); }, {"1 token but 2 entries in age"}));
  EXPECT_TRUE(refuses([&] { read(R"({"codes": ["birth"]})"); }, {"no column 'age'"}));
}

TEST_F(MaskedReader, Hdf5MayStackChannelsAndListItsTargets) {
  settings_.channels.push_back({"age", 100});
  EXPECT_EQ(read_path(golden("data/lives.h5")).hash(),
            read(R"({"input_ids": [1, 3, 9, 2], "labels": [-100, 8, -100, -100], )"
                 R"("token_type_ids": [0, 1, 1, 0], "age": [0, 30, 31, 31]})")
                .hash());
  settings_.channels.pop_back();
  EXPECT_TRUE(refuses([&] { read_path(golden("data/lives.h5")); }, {"lives.h5: row 1", "2 lists", "model.channels"}));
}

}  // namespace
}  // namespace trireme::test
