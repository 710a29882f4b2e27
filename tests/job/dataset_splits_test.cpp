#include "job/dataset_splits.h"

#include "support/fixtures.h"

namespace trireme::test {
namespace {

class DatasetSplits : public ::testing::Test {
 protected:
  FilesBySplit splits(const std::string& header, const std::string& config = "", const std::string& data_dir = "") {
    return splits_of({"set", names, folder.write("README.md", "---\n" + header + "\n---\n# a: b: c\n")}, config,
                     data_dir);
  }

  TempFolder folder;
  std::vector<std::string> names = {".hidden/train.jsonl", "README.md",   "__old/train.jsonl", "de/test.jsonl",
                                    "de/train.jsonl",      "en/notes.md", "en/part-0.jsonl",   "en/part-1.jsonl"};
};

TEST_F(DatasetSplits, TheCardDecides) {
  const std::string card = R"(configs:
- {config_name: de, data_dir: de}
- {config_name: en, data_files: "en/*", default: true}
- config_name: mixed
  data_files: [{split: train, path: [en/part-1.jsonl, "de/tr*"]}, {split: held, path: ./en/part-0.jsonl}])";
  EXPECT_EQ(splits(card), (FilesBySplit{{"train", {"en/part-0.jsonl", "en/part-1.jsonl"}}}));
  EXPECT_EQ(splits(card, "de"), (FilesBySplit{{"test", {"de/test.jsonl"}}, {"train", {"de/train.jsonl"}}}));
  EXPECT_EQ(splits(card, "mixed"),
            (FilesBySplit{{"held", {"en/part-0.jsonl"}}, {"train", {"en/part-1.jsonl", "de/train.jsonl"}}}));
  EXPECT_TRUE(refuses([&] { splits(card, "fr"); }, {"no config 'fr'", "de, en or mixed"}));
}

TEST_F(DatasetSplits, WithoutConfigsTheNamesDecide) {
  const FilesBySplit english = {{"train", {"en/part-0.jsonl", "en/part-1.jsonl"}}};
  for (const char* card : {"license: mit", "", "configs: [de, en]"}) {
    EXPECT_EQ(splits(card), (FilesBySplit{{"test", {"de/test.jsonl"}}, {"train", {"de/train.jsonl"}}}));
    EXPECT_EQ(splits(card, "", "./en/"), english);
    EXPECT_EQ(splits(card, "en"), english);
    EXPECT_TRUE(refuses([&] { splits(card, "fr"); }, {"no config 'fr'"}));
  }
}

TEST_F(DatasetSplits, WhatWouldBeAGuessIsRefused) {
  EXPECT_TRUE(refuses([&] { splits("configs: [{config_name: a}, {config_name: b}]"); }, {"no default", "a or b"}));
  EXPECT_TRUE(refuses([&] { splits("configs: [{config_name: a, field: rows}]"); }, {"README.md", "field"}));
  EXPECT_TRUE(refuses([&] { splits("configs: [{data_files: [de/train.jsonl, gone.jsonl]}]"); }, {"gone.jsonl"}));
  for (const char* card : {"configs: [", "configs: {a: b}", "configs: [[a]]", "configs: [{data_files: [{split: a}]}]"})
    EXPECT_TRUE(refuses([&] { splits(card); }, {"set/README.md:", "cannot be read"})) << card;
}

TEST(DatasetUrls, MayNameAConfigAndASplit) {
  const auto parts = [](const char* text) {
    const DatasetUrl url = DatasetUrl::parse(text);
    return url.name.repository + " " + url.name.revision + " " + url.path + " " + url.config + " " + url.split;
  };
  EXPECT_EQ(parts("hf://datasets/a/b#train"), "a/b main   train");
  EXPECT_EQ(parts("hf://datasets/b#3.0.0/test"), "b main  3.0.0 test");
  EXPECT_EQ(parts("hf://datasets/a/b@refs/convert/parquet#en/test"), "a/b refs/convert/parquet  en test");
  EXPECT_EQ(parts("hf://datasets/a/b@v1/c/#train"), "a/b v1 c/  train");
  EXPECT_EQ(parts("hf://datasets/a/b/c#.jsonl"), "a/b main c#.jsonl  ");
  for (const char* text :
       {"hf://datasets/a/b#", "hf://datasets/a/b#en/", "hf://datasets/#train", "hf://datasets/a/b#x[:5]"})
    EXPECT_TRUE(refuses([&] { DatasetUrl::parse(text); }, {"#config/split"})) << text;
}

}  // namespace
}  // namespace trireme::test
