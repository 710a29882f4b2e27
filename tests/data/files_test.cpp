#include <fmt/format.h>

#include <algorithm>

#include "base/random.h"
#include "base/threads.h"
#include "data/chat/chat_format.h"
#include "data/encoding/token_ids.h"
#include "data/files/records.h"
#include "data/sources.h"
#include "reading.h"
#include "text/utf8.h"

namespace trireme::test {
namespace {

class Files : public Reading {
 protected:
  uint64_t golden_hash(const char* name) { return read_path(golden("data") / name).hash(); }
  ::testing::AssertionResult refused(std::string_view contents, const char* name,
                                     std::initializer_list<std::string_view> words) {
    return refuses([&] { read(contents, name); }, words);
  }

  // Two rows, in which a cell has a comma, a quote, a line break, or a letter beyond ASCII.
  const uint64_t clean_ = read(R"({"question": "a, né", "answer": "say \"oar\"\nnow"})"
                               "\n"
                               R"({"question": "b", "answer": "7"})")
                              .hash();
};

std::string utf16(std::string_view text, bool big_endian) {
  std::string wide;
  for (size_t at = 0; at < text.size(); at += utf8::character_at(text, at).size) {
    const char32_t code = utf8::character_at(text, at).code;
    wide += {static_cast<char>(big_endian ? code >> 8 : code), static_cast<char>(big_endian ? code : code >> 8)};
  }
  return wide;
}

TEST_F(Files, JsonMayBeLinesAnArrayOrIndented) {
  for (const char* layout : {"{}\r{}\r", "\xef\xbb\xbf{}\n\xef\xbb\xbf{}", "[{},{}]",
                             "\n[\r\n {},\r\n\r\n {},\r\n]\r\n", "[{}]\n[{}]", "{},\n{},\n"}) {
    const std::string text =
        fmt::format(fmt::runtime(layout), R"({"question": "a, né", "answer": "say \"oar\"\nnow", "x": "]}\\"})",
                    R"({"question": "b", "answer": 7})");
    for (const char* name : {"rows.json", "rows", "rows.txt"})
      EXPECT_EQ(read(text, name).hash(), clean_) << layout << name;
  }
  EXPECT_EQ(read("{\n \"text\": \"a\"\n}\n{\n \"text\": \"b\"\n}").hash(), read(R"(["a", "b"])").hash());

  EXPECT_TRUE(refused("[\n{\"text\": \"a\"},\n\n{\n\"txt\": \"b\"}]", "rows.json", {"rows.json:4", "'txt'"}));
  EXPECT_TRUE(refused("[\n{\"text\": \"a\"},\n", "rows.json", {"rows.json:3", "cut short"}));
  EXPECT_TRUE(refused("[\n{\"text\": \"a},\n{}]", "rows.json", {"rows.json:2", "not closed"}));
  EXPECT_TRUE(refused("[1, 2]", "rows.json", {"not a JSON object"}));
  EXPECT_TRUE(refused(R"({"data": [{"text": "a"}]})", "rows.json", {"jq -c '.data[]'"}));
}

TEST_F(Files, TablesAsPeopleSaveThemGiveTheSameSamples) {
  const std::string csv = "question,answer\n\"a, né\",\"say \"\"oar\"\"\nnow\"\nb,7\n";
  const std::string quoted = "\"say \"\"oar\"\"\r\nnow\"";
  for (const std::string& text : {
           csv,
           "\xef\xbb\xbfQuestion ;ANSWER;;\r\na, né;" + quoted + ";;\r\n;;;\r\n\r\nb;7\r\n",
           "sep=|\nquestion|answer\na, né|" + quoted + "\nb|7",
           "Questions, 2024\n\n,question,answer\n0,\"a, né\"," + quoted + "\n,question,answer\n1,b,7",
           "question, answer\n\"a, né\", " + quoted + "\nb, 7",
           "answer\tquestion\r" + quoted + "\ta, né\r7\tb\r",
           "\xff\xfe" + utf16(csv, false),
           "\xfe\xff" + utf16(csv, true),
           utf16(csv, false),
       }) {
    EXPECT_EQ(read(text, "rows.CSV").hash(), clean_) << text;
  }
  EXPECT_EQ(read("\xff\xfe" + utf16("question\tanswer\na, né\t" + quoted + "\nb\t7", false), "excel.txt").hash(),
            clean_);

  read("My sheet\nquestion,answer\na,b", "rows.csv");
  ASSERT_EQ(report_.notes.size(), 1);
  EXPECT_TRUE(mentions(report_.notes[0].text, {"title", "My sheet"}));
  EXPECT_EQ(read("text\none, two", "rows.csv").hash(), read(R"({"text": "one, two"})").hash());
  EXPECT_EQ(read("id\ttext\n1\t\"Row!\" he said", "rows.tsv").hash(), read(R"({"text": "\"Row!\" he said"})").hash());
}

TEST_F(Files, AnAmbiguousTableIsRefusedWithItsLine) {
  EXPECT_TRUE(refused("question,answer\n\"a\nb\",c\nd,e,f\n", "rows.csv", {"rows.csv:4", "3 cells", "header has 2"}));
  EXPECT_TRUE(refused("question,answer,id\na,b\n", "rows.csv", {"rows.csv:2", "2 cells"}));
  EXPECT_TRUE(refused("question,answer\na,\"b\nc,d\n", "rows.csv", {"rows.csv:2", "quote"}));
  EXPECT_TRUE(refused("q;a\n1;2\n", "rows.csv", {"rows.csv:1", "'q' and 'a'", "data.columns"}));
  EXPECT_TRUE(refused("id,type,body\n1,image,a\n2,text,b\n3,text,c\n", "rows.csv", {"no header", "'body'"}));
  EXPECT_TRUE(refused("question\tanswer\n\"a\tb\nc\td\n5\"\te\n", "rows.tsv", {"rows.tsv:2", "looks like a row"}));
  EXPECT_TRUE(refused("text,id\n" + std::string(20'000, ','), "rows.csv", {"rows.csv:2", "16,384"}));

  const std::string western = "question;answer\na, n\xe9;\"say \"\"oar\"\"\nnow\"\nb;7";
  EXPECT_TRUE(refused(western, "rows.csv", {"rows.csv:2", "UTF-8", "data.encoding"}));
  options_.encoding = "windows-1252";
  EXPECT_EQ(read(western, "rows.csv").hash(), clean_);
}

TEST_F(Files, QuotesAndLineEndsMayFallOnTheEdgeOfABuffer) {
  std::string csv = "id,input_ids,note\r\n";
  std::string json = "[";
  for (int i = 0; i < 40'000; ++i) {
    csv += fmt::format("{},\"[{},\r\n5]\",\"\"\"{}\"\r\n", i, i % 500, std::string(i % 5, 'x'));
    json += fmt::format(R"({{"input_ids": [{}, 5], "note": "\\\"{}"}},)", i % 500, std::string(i % 5, ']'));
  }
  const SampleSet samples = read(csv, "rows.csv");
  EXPECT_EQ(samples.size(), 40'000);
  EXPECT_EQ(read(json + "]", "rows.json").hash(), samples.hash());
  EXPECT_TRUE(refused(csv + "oops", "rows.csv", {"rows.csv:80002"}));
}

TEST_F(Files, CompressedFilesAreReadAndDamageIsNeverTakenForTheEnd) {
  const uint64_t expected = golden_hash("pairs.jsonl");
  for (const char* name : {"pairs.jsonl.gz", "pairs.csv.zst"}) {
    EXPECT_EQ(golden_hash(name), expected);
    std::string bytes = read_file(golden("data") / name);
    EXPECT_TRUE(refused(bytes.substr(0, bytes.size() - 3), name, {name, "cut short"}));
    EXPECT_TRUE(refused(bytes + "more text", name, {name, "damaged"}));
  }
}

TEST_F(Files, WhatIsNotDataIsNamed) {
  EXPECT_TRUE(refused("PK\x03\x04....", "sheet.xlsx", {"Excel", "CSV"}));
  EXPECT_TRUE(refused("version https://git-lfs.example/spec/v1\n", "rows.parquet", {"git lfs pull"}));
  EXPECT_TRUE(refused("some words", "rows.dat", {"data.format"}));
  EXPECT_TRUE(refused("some words", "rows.h5", {"rows.h5", "HDF5"}));
  EXPECT_TRUE(refused("one\ntwo\nthr\xe9\x65", "rows.txt", {"rows.txt:3", "UTF-8"}));
  EXPECT_TRUE(refused(std::string("one\n\0", 5), "rows.txt", {"rows.txt:2", "zero byte"}));
}

TEST(Limits, ARowWithoutEndIsRefused) {
  struct Endless : ByteStream {
    Endless() : ByteStream("endless") {}
    size_t produce(char* to, size_t count) override { return std::fill_n(to, count, 'a') - to; }
  };
  EXPECT_TRUE(refuses([] { json_records(TextInput(std::make_unique<Endless>())); }, {"endless:1", "256 MiB"}));
}

TEST_F(Files, TextIsOneDocumentOrParagraphsOrLines) {
  const std::string text = "the sea\r\nan oar\r\n \r\n\r\n  a sail\r\n";
  EXPECT_EQ(read(text, "a.txt").hash(), read(R"(["the sea\nan oar\n \n\n  a sail\n"])").hash());
  options_.text_unit = TextUnit::kParagraph;
  EXPECT_EQ(read(text, "a.txt").hash(), read(R"(["the sea\nan oar", "  a sail"])").hash());
  options_.text_unit = TextUnit::kLine;
  EXPECT_EQ(read(text, "a.txt").hash(), read(R"(["the sea", "an oar", "  a sail"])").hash());
  const uint64_t wrapped = read(R"(["<a>", "<b>"])").hash();
  options_.templates.text = "<{text}>";
  EXPECT_EQ(read("a\nb", "a.txt").hash(), wrapped);
}

TEST_F(Files, ALongTextInPiecesHasTheTokensOfTheWhole) {
  const std::vector<std::string> parts = {"the", " ",    " ",    "sea", "\n", "\n\n", "海",
                                          "  ",  "oar.", "</s>", "123", "'s", "\t"};
  const RandomStream random(17, "text");
  std::string text;
  for (uint64_t i = 0; text.size() < 200'000; ++i) text += parts[random.below(i, parts.size())];
  text += std::string(70'000, 'e') + " end";

  set_thread_count(3);
  settings_.vocabulary = 100'000;
  settings_.model_eos = 0;
  for (const char* name : {"byte_fallback", "byte_level", "split_regex", "nfc_spaces"}) {
    tokenizer_ = Tokenizer::load(golden("tokenizers") / name);
    Ids expected = encode_start(tokenizer_, text);
    expected.push_back(tokenizer_.eos().value_or(0));
    const SampleSet samples = read(text, "long.txt");
    EXPECT_TRUE(joined(all_ids(samples)) == expected) << name;
    EXPECT_EQ(samples.size(), (expected.size() + 63) / 64);
    EXPECT_EQ(samples.targets(), samples.tokens() - samples.size());
    EXPECT_EQ(report_.rows, 1);
  }
  options_.long_samples = LongSamples::kTruncate;
  EXPECT_EQ(read(text, "long.txt").truncated(), 1);
}

TEST_F(Files, ALongTextIsNotCutWithinTheSpellingOfASpecialToken) {
  settings_.vocabulary = 100'000;
  options_.tokenising = {.special_as_text = true, .bos = "", .eos = ""};
  for (const char* name : {"byte_level", "split_regex", "nfc_spaces"}) {
    tokenizer_ = Tokenizer::load(golden("tokenizers") / name);
    // The first cut is tried at 32 KiB. Two spaces may be one token before a special token, and two before text.
    const std::string text = std::string(32'766, 'e') + "  " + tokenizer_.token_text(tokenizer_.special_ids().front()) +
                             std::string(1000, 'e');
    Ids expected;
    tokenizer_.encode_literally(text, expected);
    EXPECT_TRUE(joined(all_ids(read(text, "long.txt"))) == expected) << name;
  }
}

TEST_F(Files, Hdf5HoldsPaddedRaggedOrRunningIds) {
  EXPECT_TRUE(refuses([&] { golden_hash("ids.h5"); }, {"ids.h5: row 3", "input_ids[0] is 65535"}));
  settings_.vocabulary = 128'256;
  const uint64_t expected = golden_hash("ids.jsonl");
  EXPECT_EQ(golden_hash("ids.h5"), expected);
  options_.columns.ids = "more/ragged";
  EXPECT_EQ(golden_hash("ids.h5"), expected);

  options_.columns.ids = "more/stream";
  const SampleSet windows = read_path(golden("data/ids.h5"));
  const Ids stream = joined(all_ids(windows));
  ASSERT_EQ(stream.size(), 20'000);
  for (int i = 0; i < 20'000; ++i) ASSERT_EQ(stream[i], i % 7);
  EXPECT_EQ(windows.targets(), 20'000 - 313);

  options_.columns.ids = "sequence_id";
  EXPECT_TRUE(refuses([&] { golden_hash("ids.h5"); }, {"sequence_id", "whole numbers"}));
  options_.columns.ids = "absent";
  EXPECT_TRUE(refuses([&] { golden_hash("ids.h5"); }, {"no array 'absent'", "'input_ids'"}));
  EXPECT_TRUE(refused(read_file(golden("data/ids.h5")).substr(0, 3000), "cut.h5", {"cut.h5", "truncated"}));
}

TEST_F(Files, ParquetWithoutItsModuleSaysHowToGetIt) {
  const ScopedVariable module("TRIREME_PARQUET_MODULE", folder_ / "absent.so");
  EXPECT_TRUE(refuses([&] { golden_hash("pairs.parquet"); }, {"pairs.parquet", "Apache Arrow", "scripts/build"}));
}

TEST_F(Files, ParquetGivesTheSamplesOfTheSameRowsInJson) {
#ifdef PARQUET_MODULE
  const ScopedVariable module("TRIREME_PARQUET_MODULE", PARQUET_MODULE);
  EXPECT_EQ(golden_hash("pairs.parquet"), golden_hash("pairs.jsonl"));
  const ChatFormat format({.usual = {kChatTemplate, "a template"}}, tokenizer_, {}, {});
  settings_.chat_format = [&] { return &format; };
  EXPECT_EQ(golden_hash("chats.parquet"), golden_hash("chats.jsonl"));

  settings_.vocabulary = 128'256;
  EXPECT_TRUE(refuses([&] { golden_hash("ids.parquet"); }, {"ids.parquet: row 4", "input_ids is empty"}));
  options_.skip_bad_rows = true;
  EXPECT_EQ(golden_hash("ids.parquet"), golden_hash("ids.jsonl"));
  EXPECT_TRUE(
      refused(read_file(golden("data/pairs.parquet")).substr(0, 2000), "cut.parquet", {"cut.parquet", "Parquet"}));
#else
  ASSERT_FALSE(environment_variable("TRIREME_REQUIRE_ALL")) << "the build found no Apache Arrow";
  GTEST_SKIP() << "the build found no Apache Arrow";
#endif
}

TEST_F(Files, ArrowFilesAndItsJsonTypeGiveTheSamplesOfTheSameRowsInJson) {
#ifdef PARQUET_MODULE
  const ScopedVariable module("TRIREME_PARQUET_MODULE", PARQUET_MODULE);
  for (const char* name : {"pairs.arrow", "pairs.feather"}) {
    EXPECT_EQ(golden_hash(name), golden_hash("pairs.jsonl")) << name;
    const std::string bytes = read_file(golden("data") / name);
    EXPECT_EQ(read(bytes, "no_extension").hash(), golden_hash("pairs.jsonl")) << name;
    EXPECT_TRUE(refused(bytes.substr(0, bytes.size() - 40), "cut.arrow", {"cut.arrow", "as Arrow"})) << name;
  }
  // The offset of the second text, which must not be followed out of the file.
  std::string damaged = read_file(golden("data/pairs.arrow"));
  damaged[damaged.find(std::string("\0\0\0\0\x12\0\0\0", 8)) + 7] = '\x7f';
  EXPECT_TRUE(refused(damaged, "damaged.arrow", {"damaged.arrow", "as Arrow"}));

  const ChatFormat format({.usual = {kChatTemplate, "a template"}}, tokenizer_, {}, {});
  settings_.chat_format = [&] { return &format; };
  EXPECT_EQ(golden_hash("json_chats.parquet"), golden_hash("chats.jsonl"));
#else
  ASSERT_FALSE(environment_variable("TRIREME_REQUIRE_ALL")) << "the build found no Apache Arrow";
  GTEST_SKIP() << "the build found no Apache Arrow";
#endif
}

TEST(Sources, ANoteIsNotWhatIsLeftOnceTheEvaluationsFileIsLeftOut) {
  const TempFolder folder;
  const fs::path rows = folder.write("set/all.jsonl", "");
  folder.write("set/notes.txt", "");
  const FileChoice choice{.leaves_out = [&](const DataFile& file) { return file.path == rows; }};
  EXPECT_TRUE(find_data_files(folder / "set", "data.train", choice).empty());
}

TEST(Sources, ASavedDataSetGivesTheFilesThatItsStateLists) {
  const TempFolder folder;
  using Paths = std::vector<fs::path>;
  const auto save = [&](const fs::path& split) {
    folder.write(split / "state.json", R"({"_data_files": [{"filename": "b.arrow"}, {"filename": "a.arrow"}]})");
    for (const char* other : {"dataset_info.json", "cache-1f.arrow", "unlisted.arrow"}) folder.write(split / other, "");
    return Paths{folder.write(split / "b.arrow", ""), folder.write(split / "a.arrow", "")};
  };
  const auto find = [&](const char* source, bool evaluates) {
    Paths found;
    for (const DataFile& file : find_data_files(folder / source, "data.train", {.evaluates = evaluates}))
      found.push_back(file.path);
    return found;
  };
  folder.write("set/dataset_dict.json", R"({"splits": ["train", "test"]})");
  const Paths train = save("set/train");
  EXPECT_TRUE(refuses([&] { find("set", true); }, {"only the split train"}));
  const Paths test = save("set/test");
  EXPECT_EQ(find("set/test/", false), test);
  EXPECT_EQ(find("set", false), train);
  EXPECT_EQ(find("set", true), test);
  save("set/validation");
  EXPECT_TRUE(refuses([&] { find("set", true); }, {"test, train and validation", "name the folder of one"}));
  fs::remove(train[0]);
  EXPECT_TRUE(refuses([&] { find("set", false); }, {"state.json", "b.arrow", "missing"}));
}

TEST(Sources, FoldersAndGlobsAreSorted) {
  const TempFolder folder;
  using Paths = std::vector<fs::path>;
  const Paths files = {folder.write("set [1]/a.jsonl", ""), folder.write("set [1]/b.CSV.gz", "")};
  for (const char* other : {"README.md", "notes.txt", ".hidden.jsonl", "dataset_info.json", ".git/d.jsonl"})
    folder.write(fs::path("set [1]") / other, "");
  const fs::path deep = folder.write("set [1]/x/y/c.jsonl", "");
  const fs::path book = folder.write("books/one.txt", "");
  folder.write("books/LICENSE.txt", "");
  const auto find = [&](const char* source) {
    Paths found;
    for (const DataFile& file : find_data_files(folder / source, "data.train")) found.push_back(file.path);
    return found;
  };
  EXPECT_EQ(find("set [1]"), files);
  EXPECT_EQ(find("set*"), files);
  EXPECT_EQ(find("set [1]/?.*"), files);
  EXPECT_EQ(find("**/*.jsonl"), (Paths{files[0], deep}));
  EXPECT_EQ(find("books"), Paths{book});
  EXPECT_TRUE(refuses([&] { find("*.jsonl"); }, {"data.train", "no file matches", "*.jsonl"}));
  EXPECT_TRUE(refuses([&] { find("set [1]/x"); }, {"holds no .jsonl"}));
}

}  // namespace
}  // namespace trireme::test
