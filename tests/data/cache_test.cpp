#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <future>
#include <thread>

#include "base/log.h"
#include "base/pulse.h"
#include "data/cache/build_turn.h"
#include "data/cache/cache_file.h"
#include "data/cache/token_cache.h"
#include "data/chat/chat_format.h"
#include "reading.h"

namespace trireme::test {
namespace {

using namespace std::chrono_literals;

class Cache : public Reading {
 protected:
  Cache() {
    log::set_console([this](log::Level /*level*/, std::string_view message) { logged_ += message; });
  }
  ~Cache() override { log::set_console({}); }

  PreparedSet prepare() const {
    return prepare_set(std::vector<DataFile>{{rows_, rows_}}, options_, settings_, cache_);
  }
  int64_t files_in_cache() const { return std::distance(fs::directory_iterator(cache_.folder), {}); }

  fs::path rows_ = folder_.write("rows.jsonl", R"({"prompt": "the sea", "response": "an oar"})");
  CacheSettings cache_{.folder = folder_ / "cache", .set_name = "data.train"};
  std::string logged_;
};

TEST_F(Cache, IsKeyedByContentAndNotByName) {
  const PreparedSet made = prepare();
  EXPECT_FALSE(made.reused);
  EXPECT_EQ(made.samples.hash(), read_path(rows_).hash());
  EXPECT_EQ(files_in_cache(), 1);

  rows_ = folder_.write("copy.jsonl", read_file(rows_));
  settings_.tokenizer = nullptr;
  const PreparedSet again = prepare();
  EXPECT_TRUE(again.reused);
  EXPECT_EQ(all_ids(again.samples), all_ids(made.samples));
  EXPECT_TRUE(again.report.used_tokenizer);
}

TEST_F(Cache, AChangeOfTheRowsTheTokenizerOrASettingMakesItAgain) {
  const auto makes_it_again = [&] { return !prepare().reused && prepare().reused; };
  EXPECT_TRUE(makes_it_again());
  const auto time = fs::last_write_time(rows_);
  folder_.write("rows.jsonl", R"({"prompt": "the sea", "response": "an ear"})");
  fs::last_write_time(rows_, time);
  EXPECT_TRUE(makes_it_again());
  ++cache_.tokenizer_fingerprint;
  EXPECT_TRUE(makes_it_again());
  --settings_.max_length;
  EXPECT_TRUE(makes_it_again());
  options_.templates.prompt = "Q: {prompt}";
  EXPECT_TRUE(makes_it_again());
}

TEST_F(Cache, TheChatTemplateCountsOnlyForTheSetsThatItShapes) {
  const ChatFormat format({.usual = {kChatTemplate, "a template"}}, tokenizer_, {}, {});
  settings_.chat_format = [&] { return &format; };
  for (const bool chat : {false, true}) {
    if (chat) rows_ = golden("data/chats.jsonl");
    prepare();
    EXPECT_TRUE(prepare().reused);
    ++cache_.chat_fingerprint;
    EXPECT_EQ(prepare().reused, !chat);
  }
}

TEST_F(Cache, VersionOneIsStillReadAndIdsKeepTheirWidth) {
  const ReadSamples stored = map_cache_file(golden("data/cache_v1.tokens"));
  ASSERT_EQ(stored.samples.size(), 3);
  EXPECT_EQ(as_vector(stored.samples[0].ids), (Ids{1, 65'535, 65'536, 128'255, 2}));
  EXPECT_EQ(as_vector(stored.samples[0].channels), (Ids{0, 0, 0, 0, 0, 0, 7, 8, 9, 0}));
  EXPECT_EQ(as_trained(stored.samples[1]).labels, (Ids{kNoTarget, 70'000, kNoTarget}));
  EXPECT_EQ(stored.samples.truncated(), 1);
  EXPECT_EQ(stored.report.skipped, 1);
  // Checkpoints recognise their data by this.
  EXPECT_EQ(stored.samples.hash(), 13649582987470494286U);

  rows_ = golden("data/cache_v1.jsonl");
  options_ = {.version = 1, .skip_bad_rows = true};
  settings_ = {.vocabulary = 128'256,
               .max_length = 8,
               .masked_lm = true,
               .special_ids = {0, 1, 2, 3},
               .channels = {{"token_type_ids", 2}, {"age", 10}}};
  EXPECT_EQ(prepare().samples.hash(), stored.samples.hash());
}

// `trireme prepare` wrote it for the golden reward job, from the first two rows of objectives/margins.jsonl.
TEST_F(Cache, TheSecondVersionHoldsPairsAndTheirNumbers) {
  const ReadSamples stored = map_cache_file(golden("data/cache_v2.tokens"));
  ASSERT_EQ(stored.samples.size(), 2);
  EXPECT_EQ(stored.samples[0].second, 17);
  EXPECT_EQ(stored.samples[0].number(0), 1);
  EXPECT_EQ(as_vector(stored.samples[1].ids.first(12)), (Ids{1, 354, 325, 323, 342, 484, 340, 414, 365, 326, 2, 1}));
}

TEST_F(Cache, AnyDamageIsFoundAndMended) {
  const fs::path path = prepare().file;
  const std::string good = read_file(path);
  const size_t padding = 16 + 4 * prepare().samples.tokens();
  for (size_t at = 0; at < good.size(); ++at) {
    if (padding % 8 != 0 && at >= padding && at < padding + 4) continue;
    std::string bad = good;
    bad[at] ^= 0x40;
    for (const std::string& contents : {bad, good.substr(0, at)})
      ASSERT_TRUE(refuses([&] { map_cache_file(folder_.write("bad.tokens", contents)); }, {"bad.tokens"})) << at;
  }
  write_file_atomically(path, good.substr(0, 40));
  EXPECT_FALSE(prepare().reused);
  EXPECT_EQ(read_file(path), good);
  EXPECT_TRUE(mentions(logged_, {"made again"}));
}

TEST_F(Cache, AFolderThatCannotBeWrittenToOrIsFullCostsOnlyAWarning) {
  const uint64_t expected = read_path(rows_).hash();
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tiny{32, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &tiny);
  const PreparedSet on_full_disk = prepare();
  ::setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(on_full_disk.samples.hash(), expected);
  EXPECT_EQ(files_in_cache(), 0);
  EXPECT_TRUE(mentions(logged_, {"cannot be used", "data.cache"}));

  cache_.folder = rows_ / "below a file";
  EXPECT_EQ(prepare().samples.hash(), expected);
  cache_.required = true;
  EXPECT_TRUE(fails(ExitStatus::kFault, [&] { prepare(); }, {"below a file", "data.cache"}));
}

TEST_F(Cache, ALargeSetGoesToTheTemporaryFolderInstead) {
  const ScopedVariable temporary("TMPDIR", folder_.write("tmp/x", "").parent_path());
  rows_ = folder_.write("large.jsonl", R"({"input_ids": [4, 5], "x": ")" + std::string(17 << 20, 'x') + "\"}");
  cache_.folder = rows_ / "below a file";
  EXPECT_EQ(all_ids(prepare().samples), (std::vector<Ids>{{4, 5}}));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / "tmp"), {}), 1);
}

TEST_F(Cache, APipeIsReadOnce) {
  const uint64_t expected = read_path(rows_).hash();
  const std::string text = read_file(rows_);
  rows_ = folder_ / "pipe";
  ::mkfifo(rows_.c_str(), 0600);
  const std::jthread writer([&] { File(rows_, File::Mode::kAppend).write(text); });
  EXPECT_EQ(prepare().samples.hash(), expected);
}

TEST_F(Cache, OneOfManyMakesItAndABadRowReachesThemAll) {
  const auto at_once = [&] {
    std::vector<std::future<PreparedSet>> results(6);
    for (auto& result : results) result = std::async(std::launch::async, [&] { return prepare(); });
    return results;
  };
  log::set_console({});
  int made = 0;
  for (auto& result : at_once()) made += result.get().reused ? 0 : 1;
  EXPECT_EQ(made, 1);

  folder_.write("rows.jsonl", "oops");
  for (auto& result : at_once()) EXPECT_TRUE(refuses([&] { result.get(); }, {"rows.jsonl:1"}));
  EXPECT_EQ(files_in_cache(), 1);
}

TEST_F(Cache, AFileThatChangesWhileItIsReadIsNotKept) {
  settings_.tokenizer = [this]() -> const Tokenizer& {
    File(rows_, File::Mode::kAppend).write("\n");
    return tokenizer_;
  };
  EXPECT_TRUE(refuses([&] { prepare(); }, {"rows.jsonl changed while"}));
  EXPECT_EQ(files_in_cache(), 0);
}

// Closing the lock without removing its file is all that a killed process does.
TEST_F(Cache, AWaiterBeatsAndTakesOverFromAMakerThatWasKilled) {
  const fs::path stem = prepare().file.replace_extension();
  fs::remove(stem.string() + ".tokens");
  std::optional<File> killed(std::in_place, stem.string() + ".lock", File::Mode::kAppend);
  ASSERT_TRUE(killed->try_lock());
  const fs::path draft = folder_.write(stem.string() + ".draft.elsewhere.1", "half");
  fs::last_write_time(draft, fs::file_time_type::clock::now() - 1h);

  auto waiter = std::async(std::launch::async, [&] { return prepare(); });
  for (const uint64_t first = pulse::beats; pulse::beats < first + 25;) std::this_thread::sleep_for(1ms);
  EXPECT_FALSE(fs::exists(stem.string() + ".tokens"));
  killed.reset();
  EXPECT_FALSE(waiter.get().reused);
  EXPECT_EQ(files_in_cache(), 1);
}

TEST_F(Cache, NobodyWaitsForEverForAMakerThatHangs) {
  const BuildTurn hung(folder_ / "lock", [] {});
  const BuildTurn waiter(
      folder_ / "lock", [] {}, 20ms);
  EXPECT_TRUE(hung.holds_lock());
  EXPECT_FALSE(waiter.holds_lock());
}

}  // namespace
}  // namespace trireme::test
