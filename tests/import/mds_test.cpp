#include <gtest/gtest.h>

#include "data/files/formats.h"
#include "data/sources.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

using Words = std::vector<std::string>;

class Mds : public ::testing::Test {
 protected:
  static fs::path shards(const char* name) { return golden("import/foundry/shards") / name; }

  // As JSON; a bad row is its problem.
  Words rows(const fs::path& source) const {
    Words all;
    int64_t bytes = 0;
    for (const DataFile& file : find_data_files(source, "data.train")) {
      const auto records = open_records(file, {options_, [](std::string_view) { return false; }, {}, {}, bytes});
      while (const auto record = records->next()) all.push_back(record->fault ? record->fault->problem : record->text);
    }
    return all;
  }

  TempFolder folder_;
  ReadOptions options_;
};

TEST_F(Mds, ArraysAndRawBytesGiveTheSameIdsUnderEitherCompression) {
  const Words arrays = rows(shards("tokens"));
  ASSERT_EQ(arrays.size(), 24);
  EXPECT_TRUE(arrays[0].starts_with(R"({"input_ids":[1,)"));
  EXPECT_EQ(rows(shards("raw/index.json")), arrays);
  options_.id_type = "int32";
  EXPECT_TRUE(rows(shards("raw"))[0].starts_with(R"({"input_ids":[1,0,)"));
}

TEST_F(Mds, EachEncodingBecomesJson) {
  EXPECT_EQ(rows(shards("kinds")),
            Words{R"({"a":[-3,300],"b":[[1,0],[0,1]],"c":-7,"d":1.5,"e":null,"f":[{"x": "\u00e9"}],"g":-2})"});
  EXPECT_TRUE(rows(shards("pairs"))[0].starts_with(R"({"prompt":"the?","response":")"));
}

TEST_F(Mds, TheIndexChoosesAmongAFoldersFiles) {
  std::vector<DataFile> fetched;
  for (const char* name : {"shard.00001.mds.zstd", "index.json", "shard.00000.mds", "shard.00000.mds.zstd", "old.mds"})
    fetched.push_back({std::string("s3://bucket/a/") + name, shards("tokens") / name});
  const std::vector<DataFile> listed = {fetched[2], fetched[0]};
  keep_only_data(fetched);
  EXPECT_EQ(fetched, listed);

  folder_.write("index.json", read_file(shards("tokens/index.json")));
  EXPECT_TRUE(refuses([&] { rows(folder_.path()); }, {"index.json", "shard.00000.mds.zstd", "missing"}));
}

TEST_F(Mds, ADamagedShardIsRefusedOrGivesBadRows) {
  const std::string whole = read_file(shards("kinds/shard.00000.mds"));
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_TRUE(refuses([&] { rows(folder_.write("cut.mds", whole.substr(0, at))); }, {"cut.mds", "cut short"}));
    std::string spoiled = whole;
    spoiled[at] = '\xff';
    try {
      EXPECT_EQ(rows(folder_.write("spoiled.mds", spoiled)).size(), 1);
    } catch (const InputError& error) {
      EXPECT_TRUE(mentions(error.what(), {"spoiled.mds"}));
    }
  }
}

}  // namespace
}  // namespace trireme::test
