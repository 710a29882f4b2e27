#include "store/disk_storage.h"

#include <algorithm>

#include "base/error.h"

namespace trireme {
namespace {

void check(const std::error_code& error, const fs::path& path, const std::string& action) {
  if (!error) return;
  throw RunError(path.string(), "cannot " + action + ": " + error.message(),
                 "check the path, its permissions and the disk's free space");
}

// A new folder is durable only once its parent has been synced.
void make_durable_folder(const fs::path& folder) {
  std::error_code error;
  fs::path existing = folder;
  while (!fs::exists(existing, error) && existing.has_relative_path()) existing = existing.parent_path();
  fs::create_directories(folder, error);
  check(error, folder, "create the folder");
  for (fs::path made = folder; made != existing; made = made.parent_path()) sync_folder(made.parent_path());
}

class DiskUpload final : public Upload {
 public:
  DiskUpload(fs::path path, int64_t bytes)
      : path_(std::move(path)), draft_(path_.string() + ".draft", File::Mode::kReplace), bytes_left_(bytes) {}
  DiskUpload(const DiskUpload&) = delete;
  DiskUpload& operator=(const DiskUpload&) = delete;
  ~DiskUpload() override {
    std::error_code ignored;
    fs::remove(draft_.path(), ignored);
  }

  void append(std::span<const std::byte> bytes) override {
    draft_.write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    draft_.write_behind();
    bytes_left_ -= std::ssize(bytes);
  }

  void finish() override {
    expect(bytes_left_ == 0, "an upload is given as many bytes as it was promised");
    draft_.sync();
    std::error_code error;
    fs::rename(draft_.path(), path_, error);
    check(error, path_, "write the file");
    sync_folder(path_.parent_path());
  }

 private:
  fs::path path_;
  File draft_;
  int64_t bytes_left_;
};

class DiskStorage final : public Storage {
 public:
  explicit DiskStorage(fs::path root) : root_(std::move(root)) {}

  std::string location(std::string_view name) const override { return (name.empty() ? root_ : root_ / name).string(); }

  std::vector<StoredFile> list(std::string_view folder) const override {
    std::vector<StoredFile> files;
    std::error_code error;
    fs::recursive_directory_iterator entry(root_ / folder, fs::directory_options::follow_directory_symlink, error);
    if (error == std::errc::no_such_file_or_directory) return files;
    for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
      std::error_code not_a_file;
      const auto bytes = static_cast<int64_t>(entry->file_size(not_a_file));
      if (!not_a_file) files.push_back({entry->path().lexically_relative(root_).string(), bytes});
    }
    check(error, root_ / folder, "list the folder");
    std::ranges::sort(files, {}, &StoredFile::name);
    return files;
  }

  void read(std::string_view name, int64_t offset, std::span<std::byte> to) const override {
    try {
      File(root_ / name, File::Mode::kRead).read_at(offset, to.data(), std::ssize(to));
    } catch (const InputError& error) {
      throw RunError("", error.what(), error.remedy());
    }
  }

  std::unique_ptr<Upload> create(std::string_view name, int64_t bytes) override {
    make_durable_folder((root_ / name).parent_path());
    return std::make_unique<DiskUpload>(root_ / name, bytes);
  }

  void remove(std::string_view name) override {
    std::error_code error;
    if (fs::remove(root_ / name, error)) sync_folder((root_ / name).parent_path());
    check(error, root_ / name, "remove the file");
  }

  void remove_folder(std::string_view folder) override {
    std::error_code error;
    fs::remove_all(root_ / folder, error);
    check(error, root_ / folder, "remove the folder");
  }

 private:
  fs::path root_;
};

}  // namespace

std::unique_ptr<Storage> make_disk_storage(fs::path root) {
  root = fs::absolute(root).lexically_normal();
  return std::make_unique<DiskStorage>(root.has_filename() ? root : root.parent_path());
}

}  // namespace trireme
