#include <fmt/format.h>

#include <cstdlib>

#include "import/dataset_files.h"
#include "import/importing.h"
#include "import/omegaconf.h"

namespace trireme::test {
namespace {

using import::DatasetFiles;
using import::DatasetRequest;
using import::Fate;
using import::find_dataset_files;
using import::Node;

class Omegaconf : public Importing {
 protected:
  std::string resolved(const std::string& text, const Words& overrides = {}) {
    Node document = import::read_document(folder_.write("job.yaml", text));
    std::vector<import::Problem> problems;
    import::prepare_omegaconf(document, {.overrides = overrides}, problems);
    if (!problems.empty()) throw import::error_of(problems);
    return document.json();
  }
};

TEST_F(Omegaconf, ReferencesKeepTheirTypeAloneAndAreTextWithinText) {
  EXPECT_EQ(resolved("a: ${v.n}\nb: x${v.n}\nc: ${v}\nv: {n: 2, m: '${.n}', e: '\\${n}'}"),
            R"({"a": 2, "b": "x2", "c": {"n": 2, "m": 2, "e": "${n}"}, "v": {"n": 2, "m": 2, "e": "${n}"}})");
  EXPECT_EQ(resolved("k: 1\nl: [a, b]\nx: ${l[${k}]}\ny: ${oc.env:NO_SUCH_NAME,3}"),
            R"({"k": 1, "l": ["a", "b"], "x": "b", "y": 3})");
}

TEST_F(Omegaconf, OverridesComeBeforeReferencesAndMergesAreShallow) {
  EXPECT_EQ(resolved("a: &a {x: 1, y: [1]}\nb: {<<: *a, x: 2}\nc: ${a.x}", {"a={x: 5}", "b.y=[2,3]", "~a.y", "d.e="}),
            R"({"a": {"x": 5}, "b": {"x": 2, "y": [2, 3]}, "c": 5, "d": {"e": null}})");
}

TEST_F(Omegaconf, FaultsAreNamedWithTheirLines) {
  EXPECT_TRUE(refuses([&] { resolved("a: ${b}\nb: ${a}\nc: ${nothing}\nd: ${open"); },
                      {"itself", "job.yaml:3: c", "nothing=", "job.yaml:4: d"}));
  EXPECT_TRUE(refuses([&] { resolved("a: {b: '${a}'}"); }, {"itself"}));
  EXPECT_TRUE(refuses([&] { resolved("a: 1\na: 2"); }, {"job.yaml:2", "twice"}));
  EXPECT_TRUE(refuses([&] { resolved("a: &a [*a]"); }, {"aliases"}));
  std::string doubling = "k0: xxxxxxxx\n";
  for (int i = 1; i < 30; ++i) doubling += fmt::format("k{0}: ${{k{1}}}${{k{1}}}\n", i, i - 1);
  EXPECT_TRUE(refuses([&] { resolved(doubling); }, {"too large"}));
}

TEST_F(Importing, EveryKeyIsAccountedFor) {
  static constexpr import::KeyRule kRules[] = {
      {Fate::kTranslated, "rate sets.*.{path,weight} unread"},
      {Fate::kNoEffect, "workers logger"},
      {Fate::kRefused, "fp8 noise", "there is none", "false 0"},
  };
  const auto close = [&](const std::string& text) {
    import::Translation job({.rules = kRules}, {}, import::read_document(folder_.write("job.yaml", text)));
    job["rate"].number();
    for (const import::Entry& set : job["sets"].children()) set["path"].text();
    job.ledger().close(job.document());
    if (!job.ledger().problems().empty()) throw import::error_of(job.ledger().problems());
    return job.ledger().idle_keys();
  };
  EXPECT_EQ(close("rate: 1\nsets: [{path: a}]\nlogger: {any: 1}\nfp8: False\nnoise: 0.0"), Words{"logger"});
  EXPECT_TRUE(refuses([&] { close("rate: fast\nfp8: true\nsets:\n- paht: a"); },
                      {"3 problems", "job.yaml:1: rate: 'fast'", "job.yaml:2: fp8", "job.yaml:4", "sets.0.path?"}));
  EXPECT_TRUE(refuses([&] { close("sets: [{weight: 2}]\nunread: 1"); }, {"sets.0.weight", "unread"}));
}

using DatasetFilesOf = Importing;

TEST_F(DatasetFilesOf, TheFirstLayoutThatGivesASplitDecides) {
  const auto files = [&](const std::string& split) {
    std::string names;
    for (const std::string& file : find_dataset_files({.source = "json", .data_dir = "d", .split = split}).files)
      names += fs::path(file).lexically_relative(fs::current_path() / "d").string() + " ";
    return names;
  };
  for (const char* name : {"b.json", "pretrain.jsonl", "README.md", "config.json", ".hidden/train.json", "train.py"})
    folder_.write(fs::path("d") / name, "");
  EXPECT_EQ(files("train"), "b.json pretrain.jsonl ");
  for (const char* name : {"x/my_train2.jsonl", "train.jsonl", "eval.json"}) folder_.write(fs::path("d") / name, "");
  EXPECT_EQ(files("train+test"), "train.jsonl x/my_train2.jsonl eval.json ");
  folder_.write("d/dev/a.json", "");
  EXPECT_EQ(files("validation[:10%]"), "dev/a.json ");
  EXPECT_TRUE(mentions(find_dataset_files({.source = "d"}).problem, {"no split 'train', only validation"}));
  folder_.write("d/data/odd-00000-of-00001.jsonl", "");
  EXPECT_EQ(files("odd"), "data/odd-00000-of-00001.jsonl ");
}

TEST_F(DatasetFilesOf, WhatIsNotHereIsAnObstacleUnlessItsFilesAreNamed) {
  using enum DatasetFiles::Obstacle;
  EXPECT_EQ(find_dataset_files({.source = "json", .data_dir = "none"}).obstacle, kAbsent);
  EXPECT_EQ(find_dataset_files({.source = "owner/rows", .asks_hub = true}).obstacle, kUnknown);
  EXPECT_EQ(find_dataset_files({.source = "rows", .name = "en", .revision = "v/1", .split = "train+test"}).files,
            (Words{"hf://datasets/rows@v%2F1#en/train", "hf://datasets/rows@v%2F1#en/test"}));
  EXPECT_EQ(find_dataset_files({.source = "json", .split = "train[1]"}).obstacle, kInvalid);
  DatasetRequest request{.source = "owner/rows", .data_files = {{"train", {"a/*.csv"}}}, .split = "train[5:]"};
  EXPECT_EQ(find_dataset_files(request).files, Words{"hf://datasets/owner/rows/a/*.csv"});
  EXPECT_EQ(find_dataset_files(request).slice, "5:");
  request.split = "test";
  EXPECT_EQ(find_dataset_files(request).obstacle, kInvalid);
}

// With TRIREME_UPDATE_DOCS set, it rewrites them.
TEST(Migrating, TheTablesInTheDocsAreTheImportersOwn) {
  const fs::path page = golden("../../docs/migrating.md");
  std::string text = read_file(page);
  for (const import::Tool& tool : import::tools()) {
    const std::string start = fmt::format("<!-- keys of {} -->\n", tool.name);
    const size_t at = text.find(start);
    ASSERT_NE(at, std::string::npos) << start;
    const size_t first = at + start.size();
    text.replace(first, text.find("<!-- end -->", first) - first, "\n" + import::rules_as_markdown(tool.rules) + "\n");
  }
  if (std::getenv("TRIREME_UPDATE_DOCS") != nullptr) write_file_atomically(page, text);
  EXPECT_TRUE(text == read_file(page)) << "run this test with TRIREME_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace trireme::test
