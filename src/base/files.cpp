#include "base/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/pulse.h"

namespace trireme {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

int open_flags(File::Mode mode) {
  switch (mode) {
    case File::Mode::kRead: return O_RDONLY;
    case File::Mode::kReplace: return O_WRONLY | O_CREAT | O_TRUNC;
    case File::Mode::kAppend: return O_WRONLY | O_CREAT | O_APPEND;
  }
  return O_RDONLY;
}

template <class Call>
auto retry_interrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  pulse::beat();
  return result;
}

}  // namespace

File::File(fs::path path, Mode mode)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), open_flags(mode) | O_CLOEXEC, 0666)) {
  if (descriptor_ >= 0) return;
  if (mode == Mode::kRead) fail_reading();
  fail_writing();
}

File::File(File&& other) noexcept : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

int64_t File::size() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) fail_reading();
  return status.st_size;
}

void File::read_at(int64_t offset, void* to, int64_t count) const {
  for (int64_t done = 0; done < count;) {
    const ssize_t got = retry_interrupted(
        [&] { return ::pread(descriptor_, static_cast<char*>(to) + done, count - done, offset + done); });
    if (got < 0) fail_reading();
    if (got == 0) {
      throw InputError(path_.string(), fmt::format("the file ends before byte {}", offset + count),
                       "it was cut short; copy or download it again");
    }
    done += got;
  }
}

int64_t File::read_some(void* to, int64_t count) {
  const ssize_t got = retry_interrupted([&] { return ::read(descriptor_, to, count); });
  if (got < 0) fail_reading();
  return got;
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put = retry_interrupted([&] { return ::write(descriptor_, bytes.data(), bytes.size()); });
    if (put < 0) fail_writing();
    bytes.remove_prefix(put);
  }
}

void File::write_behind() {
  // An error seen here is not reported again by fsync.
  if (::sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) != 0 &&
      (errno == EIO || errno == ENOSPC || errno == EDQUOT))
    fail_writing();
}

void File::sync() {
  if (::fsync(descriptor_) != 0) fail_writing();
}

bool File::try_lock() {
  // Where the file system has no locks (some Lustre and NFS mounts), going on is better than refusing every run.
  return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void File::fail_reading() const {
  const std::string reason = last_system_error();
  throw InputError(path_.string(), "cannot read the file: " + reason, "check the path and its permissions");
}

void File::fail_writing() const {
  const std::string reason = last_system_error();
  throw RunError(path_.string(), "cannot write the file: " + reason, "check the disk's free space and the permissions");
}

std::string read_file(const fs::path& path) {
  constexpr int64_t kChunk = 1 << 18;
  File file(path, File::Mode::kRead);
  std::string contents;
  for (int64_t got = 1; got > 0;) {
    const size_t before = contents.size();
    contents.resize(before + kChunk);
    got = file.read_some(contents.data() + before, kChunk);
    contents.resize(before + got);
  }
  return contents;
}

void write_file_atomically(const fs::path& path, std::string_view contents) {
  const fs::path draft = fmt::format("{}.{}.draft", path.string(), ::getpid());
  try {
    File file(draft, File::Mode::kReplace);
    file.write(contents);
    file.sync();
    fs::rename(draft, path);
  } catch (...) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    throw;
  }
}

void sync_folder(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;                                       // a folder may be writable without being readable
  const bool failed = ::fsync(descriptor) != 0 && errno != EINVAL;  // some network file systems have no such call
  const std::string reason = last_system_error();
  ::close(descriptor);
  if (failed) throw RunError(path.string(), "cannot write the folder: " + reason, "check the disk and its free space");
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) {
    throw InputError(path.string(), "cannot create the folder: " + error.message(),
                     "choose a place that you can write to");
  }
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

fs::path this_program() { return fs::read_symlink("/proc/self/exe"); }

fs::path expand_home(std::string_view path) {
  const auto home = environment_variable("HOME");
  if (home && (path == "~" || path.starts_with("~/"))) return *home + std::string(path.substr(1));
  return path;
}

std::string_view without_byte_order_mark(std::string_view text, const fs::path& path) {
  const bool wide = text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
                    (text.size() >= 2 && (text[0] == '\0') != (text[1] == '\0'));
  if (wide) throw InputError(path.string(), "the file is in UTF-16 or UTF-32", "save it as UTF-8");
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

}  // namespace trireme
