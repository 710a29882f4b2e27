#include "data/reader.h"

#include <algorithm>

#include "base/threads.h"
#include "data/sources.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

using Ids = std::vector<int32_t>;

Ids as_vector(std::span<const int32_t> values) { return {values.begin(), values.end()}; }

Ids joined(std::initializer_list<Ids> parts) {
  Ids all;
  for (const Ids& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

class Reader : public ::testing::Test {
 protected:
  static constexpr int32_t kBos = 1;
  static constexpr int32_t kEos = 2;

  SampleSet read(std::string_view text, const Columns& columns = {}) {
    return read_samples(std::vector{folder_.write("rows.jsonl", text)}, columns, settings_);
  }
  Ids ids_of(std::string_view text) const {
    Ids ids;
    tokenizer_.encode(text, ids);
    return ids;
  }

  TempFolder folder_;
  Tokenizer tokenizer_ = Tokenizer::load(golden("tokenizers/byte_fallback"));
  EncodingSettings settings_{
      .vocabulary = 500, .max_length = 64, .tokenizer = [this]() -> const Tokenizer& { return tokenizer_; }};
};

TEST_F(Reader, TheResponseAndItsEosAreTheTargets) {
  const Ids prompt = ids_of("the sea");
  const Ids response = ids_of("an oar");
  for (const char* row :
       {R"({"prompt": "the sea", "response": "an oar"})", R"({"question": "the sea", "answer": "an oar", "id": 3})",
        R"({"instruction": "the sea", "input": "", "output": "an oar"})"}) {
    const SampleSet samples = read(row);
    EXPECT_EQ(as_vector(samples[0].ids), joined({{kBos}, prompt, response, {kEos}}));
    EXPECT_EQ(as_trained(samples[0]).labels, joined({Ids(1 + prompt.size(), kNoTarget), response, {kEos}}));
    EXPECT_EQ(samples.targets(), response.size() + 1);
  }
  EXPECT_EQ(read(R"({"a": "the sea", "b": "an oar", "text": "no"})", {"a", "b"}).hash(),
            read(R"({"prompt": "the sea", "completion": "an oar"})").hash());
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
  EXPECT_TRUE(refuses_second(R"({"instruction": "a", "input": "b", "output": "c"})", "would be left out"));
  EXPECT_TRUE(refuses_second(R"({"prompt": "a", "response": "b", "history": [["c", "d"]]})", "'history'"));
  EXPECT_TRUE(refuses_second(R"({"text": "a", "score": NaN})", "a NaN"));
  EXPECT_TRUE(refuses_second("{}\r{}", "CR alone"));
  EXPECT_TRUE(refuses_second(R"({"messages": []})", "chat rows"));
  EXPECT_TRUE(refuses_second(R"({"input_ids": []})", "empty"));
  EXPECT_TRUE(refuses_second(R"({"input_ids": [1.5]})", "1.5"));
  EXPECT_TRUE(refuses_second(R"({"input_ids": [1, 2], "labels": [1]})", "2 input_ids but 1 labels"));
  EXPECT_TRUE(refuses_second(R"({"input_ids": [1, 2, 3], "attention_mask": [1, 0, 1]})", "attention_mask"));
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

TEST(Sources, FoldersAndGlobsAreSorted) {
  const TempFolder folder;
  const std::vector files = {folder.write("set [1]/a.jsonl", ""), folder.write("set [1]/b.jsonl", "")};
  folder.write("set [1]/README.md", "");
  const auto find = [](const std::vector<fs::path>& sources) { return find_data_files(sources, "data.train"); };
  EXPECT_EQ(find({folder / "set [1]"}), files);
  EXPECT_EQ(find({folder / "set [1]/*.jsonl"}), files);
  EXPECT_EQ(find({files[1], files[0]}), (std::vector{files[1], files[0]}));
  EXPECT_TRUE(refuses([&] { find({folder / "*.jsonl"}); }, {"data.train", "no file matches", "*.jsonl"}));
  EXPECT_TRUE(refuses([&] { find({folder.path()}); }, {"holds no .jsonl"}));
}

}  // namespace
}  // namespace trireme::test
