#include "store/hub/cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "base/error.h"
#include "store/digest.h"
#include "store/downloading.h"

namespace trireme {
namespace {

constexpr std::chrono::hours kNotServedLifetime{24};

std::string folder_name(const HubName& repository) {
  std::string name = fmt::format("{}--{}", repository.is_dataset ? "datasets" : "models", repository.repository);
  if (const size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  return name;
}

// Follows links, so a snapshot entry whose blob was deleted does not count.
bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool takes_links(const fs::path& folder) {
  const fs::path probe = unique_draft(folder / "link");
  std::error_code error;
  fs::create_symlink(".", probe, error);
  return !error && fs::remove(probe, error);
}

// Empty if the file is absent or unreadable.
std::string read_ref(const fs::path& path) {
  try {
    const std::string text = read_file(path);
    return text.substr(0, text.find('\n'));
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace

HubCache::HubCache(const HubSettings& settings, const HubName& repository)
    : folder_(settings.cache / folder_name(repository)),
      locks_(settings.cache / ".locks" / folder_name(repository)),
      use_symlinks_(settings.use_symlinks),
      lock_timeout_(settings.lock_timeout) {}

bool HubCache::is_writable() const {
  std::error_code ignored;
  fs::path nearest = folder_;
  while (!fs::exists(nearest, ignored) && nearest.has_relative_path()) nearest = nearest.parent_path();
  return fs::is_directory(nearest, ignored) && ::faccessat(AT_FDCWD, nearest.c_str(), W_OK, AT_EACCESS) == 0;
}

std::optional<std::string> HubCache::commit_of(std::string_view revision) const {
  std::string commit = is_commit(revision) ? std::string(revision) : read_ref(folder_ / "refs" / revision);
  std::error_code error;
  if (!is_commit(commit) || fs::is_empty(snapshot(commit), error) || error) return std::nullopt;
  return commit;
}

bool HubCache::has(std::string_view commit, std::string_view file) const { return is_file(snapshot(commit) / file); }

bool HubCache::is_known_absent(std::string_view commit, std::string_view file) const {
  return is_file(folder_ / ".no_exist" / commit / file);
}

bool HubCache::was_lately_not_served(std::string_view commit, std::string_view file) const {
  std::error_code error;
  const fs::file_time_type written = fs::last_write_time(folder_ / ".not_served" / commit / file, error);
  return !error && fs::file_time_type::clock::now() - written < kNotServedLifetime;
}

fs::path HubCache::listing_file(std::string_view commit, std::string_view folder, Depth depth) const {
  const std::string_view kind = depth == Depth::kAnyDepth ? "tree" : "level";
  return folder_ / ".listings" / commit / fmt::format("{}-{}.json", kind, sha256_hex(folder).substr(0, 32));
}

void HubCache::record_commit(std::string_view revision, std::string_view commit) const {
  const fs::path ref = folder_ / "refs" / revision;
  if (revision != commit && read_ref(ref) != commit) write_if_possible(ref, commit);
}

void HubCache::record_absence(std::string_view commit, std::string_view file) const {
  write_if_possible(folder_ / ".no_exist" / commit / file, "");
}

void HubCache::record_not_served(std::string_view commit, std::string_view file) const {
  write_if_possible(folder_ / ".not_served" / commit / file, "");
}

void HubCache::add(std::string_view commit, std::string_view file, const Blob& blob,
                   const std::function<void(const fs::path&)>& complete) const {
  if (!is_writable()) {
    throw InputError(folder_.string(), fmt::format("{} is not in the cache, and the cache cannot be written", file),
                     "set HF_HOME or HF_HUB_CACHE to a folder that you can write to");
  }
  const fs::path entry = snapshot(commit) / file;
  const fs::path blob_path = folder_ / "blobs" / blob.etag;
  make_folder(blob_path.parent_path());
  try {
    const File held = lock_download(locks_ / (blob.etag + ".lock"), file, lock_timeout_, blob_path);
    if (is_file(entry)) return;
    const bool is_here = size_on_disk(blob_path) == blob.size;
    const fs::path draft = unique_draft(entry);
    if (use_symlinks_ && takes_links(blob_path.parent_path())) {
      if (!is_here) download_alone(blob_path, blob_path, blob.size, complete);
      make_folder(entry.parent_path());
      fs::create_symlink(blob_path.lexically_relative(entry.parent_path()), draft);
      fs::rename(draft, entry);
    } else if (is_here) {
      // Without links the snapshot holds the bytes. An older blob may serve other snapshots, so it is copied.
      make_folder(entry.parent_path());
      fs::copy_file(blob_path, draft);
      fs::rename(draft, entry);
    } else {
      download_alone(blob_path, entry, blob.size, complete);
    }
  } catch (const fs::filesystem_error& error) {
    throw RunError(error.path1().string(), fmt::format("cannot add {} to the cache: {}", file, error.code().message()),
                   "check the disk's free space and the permissions, or set HF_HOME to another folder");
  }
}

}  // namespace trireme
