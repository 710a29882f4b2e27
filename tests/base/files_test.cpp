#include "base/files.h"

#include "base/json.h"
#include "base/log.h"
#include "support/fixtures.h"

namespace trireme::test {
namespace {

TEST(Files, AtomicWriteReplacesAndLeavesNoDraft) {
  const TempFolder folder;
  write_file_atomically(folder / "a", "old");
  write_file_atomically(folder / "a", "new");
  EXPECT_EQ(read_file(folder / "a"), "new");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(Files, FailuresNameTheFile) {
  const TempFolder folder;
  char bytes[8];
  EXPECT_TRUE(refuses([&] { read_file(folder / "absent"); }, {"absent", "No such file"}));
  EXPECT_TRUE(refuses([&] { read_file(folder.path()); }, {"Is a directory"}));
  EXPECT_TRUE(refuses([&] { File(folder.write("short", "abc"), File::Mode::kRead).read_at(0, bytes, 8); },
                      {"short", "ends before byte 8"}));
  EXPECT_TRUE(fails(ExitStatus::kFault, [] { File("/dev/full", File::Mode::kAppend).write("x"); }, {"No space"}));
}

TEST(Files, ALockHasOneHolder) {
  const TempFolder folder;
  File second(folder / "lock", File::Mode::kAppend);
  {
    File first(folder / "lock", File::Mode::kAppend);
    EXPECT_TRUE(first.try_lock());
    EXPECT_FALSE(second.try_lock());
  }
  EXPECT_TRUE(second.try_lock());
}

TEST(Json, ErrorsNameTheFileAndKey) {
  const Json json = Json::parse(R"({"a": {"b": [1, "x"]}, "n": null})", "f.json", "mend it");
  EXPECT_EQ(json["a"]["b"].items()[0].integer(), 1);
  EXPECT_EQ(json["n"]["deeper"].integer_or(7), 7);
  EXPECT_TRUE(refuses([&] { json["a"]["b"].items()[1].integer(); }, {"f.json: a.b[1]", "\"x\"", "mend it"}));
  EXPECT_TRUE(refuses([&] { json["c"].string(); }, {"f.json: c", "missing"}));
}

TEST(Json, BrokenDocumentsAreRefused) {
  const TempFolder folder;
  const auto read = [&](std::string_view text) { return Json::read(folder.write("f.json", text), "mend it"); };
  EXPECT_TRUE(read("\xef\xbb\xbf{\"a\": true}")["a"].boolean());
  EXPECT_TRUE(refuses([&] { read("{\n\"a\": 1,\n}"); }, {"f.json:3", "not valid JSON"}));
  EXPECT_TRUE(refuses([&] { read("[1e999]"); }, {"f.json", "overflow"}));
  EXPECT_TRUE(refuses([&] { read(std::string(100'000, '[')); }, {"nests deeper"}));
  EXPECT_TRUE(refuses([&] { read(std::string_view("\xff\xfe{\0", 4)); }, {"UTF-16", "UTF-8"}));
  EXPECT_TRUE(refuses([&] { read("version https://git-lfs.github.com/spec/v1"); }, {"git lfs pull"}));
}

TEST(Log, TheFileGetsEarlierMessagesToo) {
  const TempFolder folder;
  log::info("before {}", 1);
  const log::ToFile file(folder / "run.log");
  log::warning("after {}", "\x1b");
  EXPECT_TRUE(mentions(read_file(folder / "run.log"), {"before 1", "warning after \\x1b"}));
}

}  // namespace
}  // namespace trireme::test
