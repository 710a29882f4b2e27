#include "data/cache/token_cache.h"

#include <unistd.h>

#include <array>
#include <deque>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/wording.h"
#include "data/cache/build_turn.h"
#include "data/cache/cache_file.h"
#include "data/cache/cache_key.h"

namespace trireme {
namespace {

using namespace std::chrono_literals;
using Time = std::chrono::steady_clock;

constexpr int64_t kFitsInMemory = 16 << 20;  // of files, which may be compressed

fs::path temporary_folder() { return environment_variable("TMPDIR").value_or("/tmp"); }

std::string unique_name() { return fmt::format("{}.{}-{:08x}", host_name(), ::getpid(), std::random_device()()); }

// A pipe can be read only once, and its contents are needed for the key before they are tokenised.
class SpooledPipe {
 public:
  SpooledPipe() = default;
  SpooledPipe(const SpooledPipe&) = delete;
  SpooledPipe& operator=(const SpooledPipe&) = delete;
  ~SpooledPipe() { ::unlink(path_.c_str()); }

  const fs::path& fill_from(const fs::path& pipe) const {
    File from(pipe, File::Mode::kRead);
    File to(path_, File::Mode::kReplace);
    fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
    std::string block(1 << 16, '\0');
    while (const int64_t got = from.read_some(block.data(), std::ssize(block)))
      to.write(std::string_view(block).substr(0, got));
    return path_;
  }

 private:
  fs::path path_ = temporary_folder() / ("trireme-" + unique_name());
};

class Preparation {
 public:
  Preparation(std::span<const DataFile> files, const ReadOptions& options, const EncodingSettings& settings,
              const CacheSettings& cache)
      : files_(files),
        options_(options),
        settings_(settings),
        cache_(cache),
        stamp_(stamp_of(files)),
        key_(cache_key(contents_hash(files, cache.folder), files, options, settings, cache.tokenizer_fingerprint)) {}

  PreparedSet run() {
    if (std::optional<PreparedSet> found = find(false)) return std::move(*found);
    try {
      return find_or_make();
    } catch (const RunError& error) {
      if (cache_.required)
        throw RunError("", error.what(), "free some room there, or set data.cache to another folder");
      log::warning(
          "{}: the token cache cannot be used, so every rank and every run tokenises anew ({}); set data.cache to "
          "another folder",
          cache_.set_name, error.what());
    }
    if (bytes_in(files_) <= kFitsInMemory) return {read_into_memory(files_, options_, settings_)};
    const fs::path draft = temporary_folder() / ("trireme-" + unique_name());
    CacheWriter writer(draft);
    write(writer, nullptr);
    return {map_cache_file(draft)};
  }

 private:
  fs::path path_for(bool with_chat) const {
    const uint64_t key = with_chat ? hash_of(std::as_bytes(std::span(&cache_.chat_fingerprint, 1)), key_) : key_;
    return cache_.folder / fmt::format("{:016x}.tokens", key);
  }

  std::optional<PreparedSet> find(bool remove_damaged) const {
    for (const fs::path& path : {path_for(false), path_for(true)}) {
      std::error_code ignored;
      if (!fs::exists(path, ignored)) continue;
      try {
        return PreparedSet{map_cache_file(path), path, true};
      } catch (const InputError& error) {
        if (!remove_damaged) continue;
        log::warning("{}; it is made again", error.what());
        fs::remove(path, ignored);
      }
    }
    return std::nullopt;
  }

  PreparedSet find_or_make() {
    std::error_code ignored;
    fs::create_directories(cache_.folder, ignored);  // if that fails, so does the lock
    bool told = false;
    BuildTurn turn(cache_.folder / fmt::format("{:016x}.lock", key_), [&] {
      if (Time::now() - last_logged_ > 2s && !std::exchange(told, true))
        log::info("{}: waiting for the process that is tokenising it", cache_.set_name);
    });
    if (std::optional<PreparedSet> found = find(true)) return std::move(*found);
    if (turn.holds_lock()) remove_abandoned_drafts();

    const fs::path draft = cache_.folder / fmt::format("{:016x}.draft.{}", key_, unique_name());
    CacheWriter writer(draft);
    const fs::path path = path_for(write(writer, &turn).depends_on_chat());
    // A link leaves in place what another process made meanwhile, and may have mapped over NFS.
    std::error_code error;
    fs::create_hard_link(draft, path, error);
    if (error && error != std::errc::file_exists) fs::rename(draft, path, error);
    try {
      return {map_cache_file(path), path};
    } catch (const InputError& unusable) {
      throw RunError("", unusable.what(), unusable.remedy());
    }
  }

  ReadReport write(CacheWriter& writer, BuildTurn* turn) {
    ReadReport report = read_into(writer, files_, options_, settings_, [&](double share) {
      if (turn != nullptr) turn->show_life();
      if (Time::now() - last_logged_ < 10s) return;
      last_logged_ = Time::now();
      log::info("{}: tokenising, {:.0f}% done", cache_.set_name, 100 * share);
    });
    if (stamp_of(files_) != stamp_) {
      throw InputError(
          cache_.set_name,
          fmt::format("{} changed while it was being read", files_.size() == 1 ? files_.front().name : "a file"),
          "let the program that writes it finish");
    }
    writer.finish(report);
    return report;
  }

  // Those of processes that were killed. On another host the lock may not reach, so a draft's age counts too.
  void remove_abandoned_drafts() const {
    const std::string own = fmt::format("{:016x}.draft.", key_);
    std::error_code error;
    for (fs::directory_iterator entry(cache_.folder, error), end; !error && entry != end; entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (name.find(".draft.") != 16) continue;
      std::error_code ignored;
      const auto age = fs::file_time_type::clock::now() - entry->last_write_time(ignored);
      if (!ignored && (name.starts_with(own + host_name() + ".") || age > (name.starts_with(own) ? 10min : 24h)))
        fs::remove(entry->path(), ignored);
    }
  }

  std::span<const DataFile> files_;
  const ReadOptions& options_;
  const EncodingSettings& settings_;
  const CacheSettings& cache_;
  uint64_t stamp_;
  uint64_t key_;
  Time::time_point last_logged_ = Time::now();
};

}  // namespace

PreparedSet prepare_set(std::span<const DataFile> files, const ReadOptions& options, const EncodingSettings& settings,
                        const CacheSettings& cache) {
  std::vector<DataFile> on_disk(files.begin(), files.end());
  std::deque<SpooledPipe> spools;
  for (DataFile& file : on_disk) {
    std::error_code ignored;
    if (fs::is_character_file(file.path, ignored) || fs::is_block_file(file.path, ignored))
      throw InputError(file.name, "this is a device or a terminal", "name a file or a pipe");
    if (fs::is_fifo(file.path, ignored) || fs::is_socket(file.path, ignored))
      file.path = spools.emplace_back().fill_from(file.path);
  }
  return Preparation(on_disk, options, settings, cache).run();
}

}  // namespace trireme
