#include "store/s3/cache.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"
#include "store/cache_folder.h"
#include "store/digest.h"
#include "store/downloading.h"
#include "store/s3/objects.h"
#include "store/words.h"

namespace trireme {
namespace {

constexpr int64_t kWriteBehindBytes = int64_t{32} << 20;

std::string identity_of(const ListedFile& object) {
  return fmt::format("{} {} {}\n", object.bytes, object.etag, object.name);
}

void check_written(const std::error_code& error, const fs::path& path) {
  if (!error) return;
  throw RunError(path.string(), "cannot add the file to the cache: " + error.message(),
                 "check the disk's free space and the permissions, or set TRIREME_CACHE to another folder");
}

}  // namespace

S3Cache::S3Cache(const std::string& bucket, S3Settings settings, OnDownload on_download)
    : client_(std::move(settings), bucket),
      folder_(cache_folder() / "s3" / bucket),
      on_download_(std::move(on_download)) {}

Listing S3Cache::list(const std::string& prefix, Depth depth) {
  return look_up((depth == Depth::kAnyDepth ? "tree " : "level ") + prefix, [&](S3Effort effort) {
    Listing objects = list_objects(client_, prefix, depth, effort);
    std::erase_if(objects, [](const ListedFile& object) { return object.name.ends_with('/'); });
    return objects;
  });
}

std::optional<ListedFile> S3Cache::find(const std::string& key) {
  const std::string question = "object " + key;
  const Listing found = look_up(question, [&](S3Effort effort) -> Listing {
    try {
      if (const std::optional<ObjectFacts> object = describe_object(client_, key, effort)) return {object->file};
    } catch (const InputError& denial) {
      if (!load_listing(saved_answer(question)).value_or(Listing()).empty()) throw;  // the cache stands in
      denial_ = denial;
    }
    return {};
  });
  return found.empty() ? std::nullopt : std::optional(found.front());
}

void S3Cache::throw_any_denial() const {
  if (denial_) throw InputError(*denial_);
}

fs::path S3Cache::fetch(const ListedFile& object) {
  const std::string name = object.name.substr(object.name.rfind('/') + 1);
  if (!stays_inside_folder(name)) {
    throw InputError(location(object.name), "no file can have this name", "rename the object, or leave it out");
  }
  const fs::path home = folder_ / "files" / hash_of(identity_of(object));
  fs::path path = home / name;
  if (size_on_disk(path) == object.bytes) return path;

  const File held = lock_download(home.string() + ".lock", name, client_.settings().lock_timeout, home);
  if (size_on_disk(path) == object.bytes) return path;
  try {
    download_alone(home, path, object.bytes, [&](const fs::path& partial) { download(object, partial); });
  } catch (const fs::filesystem_error& error) {
    check_written(error.code(), path);
  }
  return path;
}

fs::path S3Cache::folder_for(const Listing& objects) const {
  std::string identities;
  for (const ListedFile& object : objects) identities += identity_of(object);
  fs::path folder = folder_ / "folders" / hash_of(identities);
  make_folder(folder);
  return folder;
}

void S3Cache::fetch_as(const ListedFile& object, const fs::path& link) {
  const fs::path file = fetch(object);
  if (size_on_disk(link) == object.bytes) return;
  make_folder(link.parent_path());
  std::error_code error;
  fs::create_symlink(file.lexically_relative(link.parent_path()), link, error);
  if (error != std::errc::file_exists) check_written(error, link);  // another process was quicker
}

Listing S3Cache::look_up(std::string_view question, const std::function<Listing(S3Effort)>& ask) {
  const fs::path path = saved_answer(question);
  const std::optional<Listing> saved = load_listing(path);
  if (saved && cache_stands_in_) return *saved;
  try {
    Listing answer = ask(saved ? S3Effort::kIfReachable : S3Effort::kRetries);
    if (answer != saved) save_listing(path, answer);
    return answer;
  } catch (const RunError& outage) {
    if (!saved) {
      throw RunError(
          "", outage.what(),
          outage.remedy() + "; for nodes with no network, run `trireme prepare` where TRIREME_CACHE is shared");
    }
    log::warning("{}; using the cached copy", outage.what());
  } catch (const InputError& refusal) {
    // A compute node may lack the credentials that filled the cache.
    if (!saved || saved->empty()) throw;
    log::warning("{}; using the cached copy", refusal.what());
  }
  cache_stands_in_ = true;
  return *saved;
}

fs::path S3Cache::saved_answer(std::string_view question) const {
  return folder_ / "listings" / (hash_of(question) + ".json");
}

// Two servers may each have a bucket of this name.
std::string S3Cache::hash_of(std::string_view text) const {
  return sha256_hex(fmt::format("{}\n{}", client_.settings().endpoint, text)).substr(0, 32);
}

void S3Cache::download(const ListedFile& object, const fs::path& partial) {
  const std::string name = fs::path(object.name).filename();
  File out(partial, size_on_disk(partial) > object.bytes ? File::Mode::kReplace : File::Mode::kAppend);
  int64_t done = out.size();
  require_space(partial, name, object.bytes - done, "TRIREME_CACHE");
  DownloadReporter reporter(on_download_, name, object.bytes);
  reporter.report(done);
  int64_t flushed = done;
  read_object(client_, {object.name, object.etag, done, object.bytes - done}, [&](std::string_view piece) {
    out.write(piece);
    done += std::ssize(piece);
    if (done - flushed >= kWriteBehindBytes) {
      out.write_behind();
      flushed = done;
    }
    reporter.report(done);
  });
  out.sync();
  reporter.finish();
}

}  // namespace trireme
