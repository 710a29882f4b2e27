#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace trireme {

namespace fs = std::filesystem;

// An open file. A failure to read throws InputError and a failure to write RunError, both naming the file.
class File {
 public:
  enum class Mode { kRead, kReplace, kAppend };

  File(fs::path path, Mode mode);
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const fs::path& path() const { return path_; }
  int64_t size() const;

  // Reads exactly `count` bytes; a file that ends sooner is an error.
  void read_at(int64_t offset, void* to, int64_t count) const;
  // Reads the next bytes, at most `count`, and returns how many: 0 at the end. It works on pipes too.
  int64_t read_some(void* to, int64_t count);

  void write(std::string_view bytes);
  // Sends what was written on to the disk, and waits for what was sent before. Called after each large write, it keeps
  // the page cache from filling, and `sync` from taking minutes with no sign of progress.
  void write_behind();
  // Returns once every byte written is on the disk.
  void sync();

  // Takes an exclusive flock until the file closes. False if another holder has it.
  bool try_lock();

 private:
  [[noreturn]] void fail_reading() const;
  [[noreturn]] void fail_writing() const;

  fs::path path_;
  int descriptor_;
};

std::string read_file(const fs::path& path);

// Readers see the old contents or all of the new, even after a crash.
void write_file_atomically(const fs::path& path, std::string_view contents);

// Makes the folder's entries durable: what was created, renamed or removed in it.
void sync_folder(const fs::path& path);

// Creates the folder and its parents, or throws InputError.
void make_folder(const fs::path& path);

// The variable's value, if it is set and not empty.
std::optional<std::string> environment_variable(const char* name);

fs::path this_program();

// Replaces a leading "~/" with the home folder, as a shell would.
fs::path expand_home(std::string_view path);

// `text` without a leading UTF-8 byte-order mark. UTF-16 and UTF-32 are refused, naming `path`.
std::string_view without_byte_order_mark(std::string_view text, const fs::path& path);

}  // namespace trireme
