#include "store/weight_files.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <numeric>

#include "base/json.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

constexpr const char* kIndex = "model.safetensors.index.json";

class Weights : public ::testing::Test {
 protected:
  // Ten floats, 0 to 9, in pieces that cross both elements and shards.
  void write_model(int64_t shard_bytes) const {
    WeightFilesWriter writer(
        folder.path(),
        {{"z", DType::kF32, {2}}, {"y", DType::kF32, {1}}, {"large", DType::kF32, {7, 1}}, {"empty", DType::kF32, {0}}},
        shard_bytes);
    std::vector<float> values(10);
    std::iota(values.begin(), values.end(), 0.0F);
    for (size_t at = 0; at < 40; at += 5) writer.append(std::as_bytes(std::span(values)).subspan(at, 5));
    writer.finish();
  }

  void write_shard(const std::string& file, const std::vector<std::string>& names) const {
    std::vector<TensorSpec> tensors;
    for (const std::string& name : names) tensors.push_back({name, DType::kF32, {0}});
    SafetensorsWriter(folder / file, tensors).finish();
  }

  std::vector<std::string> files() const {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder.path())) names.push_back(entry.path().filename());
    return names;
  }

  ::testing::AssertionResult refuses_map(std::string_view weight_map, std::string_view problem) const {
    folder.write(kIndex, fmt::format(R"({{"weight_map": {}}})", weight_map));
    return refuses([&] { WeightFiles::open(folder.path()); }, {problem});
  }

  TempFolder folder;
};

std::vector<float> values_of(const WeightFiles& weights, std::string_view name, int64_t first, int64_t count) {
  std::vector<float> values(count);
  weights.read(*weights.find(name), first, count, values.data());
  return values;
}

TEST_F(Weights, ComeBackTheSameAtEveryShardSize) {
  for (int64_t shard_bytes = 1; shard_bytes <= 41; ++shard_bytes) {
    write_model(shard_bytes);
    const WeightFiles weights = WeightFiles::open(folder.path());
    ASSERT_EQ(weights.tensors().size(), 4);
    EXPECT_EQ(weights.tensors()[0].name, "z");
    EXPECT_EQ(weights.find("absent"), nullptr);
    EXPECT_THAT(values_of(weights, "z", 0, 2), ElementsAre(0, 1));
    EXPECT_THAT(values_of(weights, "y", 0, 1), ElementsAre(2));
    EXPECT_THAT(values_of(weights, "large", 4, 3), ElementsAre(7, 8, 9));
  }
}

TEST_F(Weights, AreNamedAsTransformersNamesThemAndReplaceEarlierOnes) {
  folder.write("config.json", "{}");
  write_model(40);
  EXPECT_THAT(files(), UnorderedElementsAre("config.json", "model.safetensors"));

  write_model(12);
  EXPECT_THAT(files(), UnorderedElementsAre("config.json", kIndex, "model-00001-of-00002.safetensors",
                                            "model-00002-of-00002.safetensors"));
  EXPECT_EQ(Json::read(folder / kIndex, "")["metadata"]["total_size"].integer(), 40);
  const WeightFiles weights = WeightFiles::open(folder.path());
  EXPECT_EQ(weights.file_of(*weights.find("large")), folder / "model-00002-of-00002.safetensors");

  write_model(40);
  EXPECT_THAT(files(), UnorderedElementsAre("config.json", "model.safetensors"));
}

TEST_F(Weights, CanBeReadFromManyThreads) {
  write_model(40);
  const WeightFiles weights = WeightFiles::open(folder.path());
  std::vector<std::future<void>> readers(7);
  for (int element = 0; element < 7; ++element) {
    readers[element] = std::async(std::launch::async, [&weights, element] {
      for (int i = 0; i < 200; ++i) ASSERT_EQ(values_of(weights, "large", element, 1)[0], 3 + element);
    });
  }
}

TEST_F(Weights, TheWriterCountsBytesAcrossShards) {
  WeightFilesWriter writer(folder.path(), {{"a", DType::kF32, {1}}, {"b", DType::kF32, {1}}}, 4);
  writer.append(std::vector<std::byte>(4));
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { writer.finish(); }, {"all the tensors' bytes"}));
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { writer.append(std::vector<std::byte>(5)); }, {"no more bytes"}));
}

TEST_F(Weights, AFolderWithoutThemSaysWhatToDo) {
  const auto open = [&] { WeightFiles::open(folder.path()); };
  EXPECT_TRUE(refuses(open, {folder.path().string(), "neither model.safetensors nor", "model.init=random"}));
  folder.write("pytorch_model.bin", "");
  EXPECT_TRUE(refuses(open, {"pickle", "save_pretrained"}));
  fs::create_symlink("../blobs/gone", folder / "model.safetensors");
  EXPECT_TRUE(refuses(open, {"model.safetensors: cannot read"}));
}

TEST_F(Weights, TheIndexMustAgreeWithItsShards) {
  write_shard("one", {"a", "b"});
  write_shard("two", {"c"});
  write_shard("again", {"a"});
  EXPECT_TRUE(refuses_map("{}", "index.json: weight_map: it lists no tensors"));
  EXPECT_TRUE(refuses_map(R"({"a": 1})", "index.json: weight_map.a: expected a string"));
  EXPECT_TRUE(refuses_map(R"({"a": "three"})", "index.json: the shard three is missing"));
  EXPECT_TRUE(refuses_map(R"({"c": "two", "d": "two"})", "weight_map.d: two does not hold this tensor"));
  EXPECT_TRUE(refuses_map(R"({"a": "one", "b": "two", "c": "two"})", "weight_map.b: two does not hold this tensor"));
  EXPECT_TRUE(refuses_map(R"({"a": "one"})", "weight_map.b: missing, though one holds it"));
  EXPECT_TRUE(refuses_map(R"({"a": "again", "b": "one"})", "one: a: again holds this tensor too"));
}

TEST_F(Weights, TheIndexCannotLeadOutOfTheFolder) {
  for (const std::string& shard : {std::string("../one"), std::string("a/../../one"), std::string(".."), std::string(),
                                   (folder / "one").string(), std::string("one\0two", 7)}) {
    EXPECT_TRUE(refuses_map(fmt::format(R"({{"a": {}}})", json_string(shard)), "not a file inside the model's folder"));
  }
}

}  // namespace
}  // namespace trireme::test
