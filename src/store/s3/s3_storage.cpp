#include "store/s3/s3_storage.h"

#include <algorithm>
#include <cstring>
#include <future>
#include <utility>

#include "base/error.h"
#include "store/s3/address.h"
#include "store/s3/objects.h"
#include "store/s3/upload.h"
#include "store/words.h"

namespace trireme {
namespace {

// A checkpoint has a file for each rank, and each removal is a round trip.
constexpr size_t kRemovalsAtOnce = 8;
// One connection to S3 gives well under what a host can take.
constexpr int64_t kRangeBytes = int64_t{8} << 20;
constexpr int64_t kRangesAtOnce = 4;

class S3Storage final : public Storage {
 public:
  S3Storage(const S3Url& url, S3Settings settings)
      : client_(std::make_shared<S3Client>(std::move(settings), url.bucket)), root_(url.as_folder()) {}

  std::string location(std::string_view name) const override {
    std::string url = client_->location(root_ + std::string(name));
    if (name.empty()) url.pop_back();
    return url;
  }

  std::vector<StoredFile> list(std::string_view folder) const override {
    std::vector<StoredFile> files;
    for (const ListedFile& object : list_objects(*client_, prefix_of(folder), Depth::kAnyDepth)) {
      std::string name = object.name.substr(root_.size());
      // The others are a console's markers for folders, and keys that no file could be named after.
      if (stays_inside_folder(name)) files.push_back({std::move(name), object.bytes});
    }
    return files;
  }

  void read(std::string_view name, int64_t offset, std::span<std::byte> to) const override {
    const std::string key = key_of(name);
    const auto read_ranges = [&](int64_t first) {
      for (int64_t start = first; start < std::ssize(to); start += kRangesAtOnce * kRangeBytes) {
        const int64_t bytes = std::min(kRangeBytes, std::ssize(to) - start);
        std::byte* next = to.data() + start;
        read_object(*client_, {.key = key, .offset = offset + start, .bytes = bytes}, [&](std::string_view piece) {
          std::memcpy(next, piece.data(), piece.size());
          next += piece.size();
        });
      }
    };
    std::vector<std::future<void>> others;
    for (int64_t first = kRangeBytes; first < std::min(kRangesAtOnce * kRangeBytes, std::ssize(to));
         first += kRangeBytes)
      others.push_back(std::async(std::launch::async, read_ranges, first));
    read_ranges(0);
    for (std::future<void>& other : others) other.get();
  }

  std::unique_ptr<Upload> create(std::string_view name, int64_t bytes) override {
    return start_upload(client_, key_of(name), bytes);
  }

  void remove(std::string_view name) override { remove_object(key_of(name)); }

  void remove_folder(std::string_view folder) override {
    const Listing objects = list_objects(*client_, prefix_of(folder), Depth::kAnyDepth);
    std::vector<std::future<void>> workers;
    for (size_t first = 0; first < std::min(kRemovalsAtOnce, objects.size()); ++first) {
      workers.push_back(std::async(std::launch::async, [&, first] {
        for (size_t i = first; i < objects.size(); i += kRemovalsAtOnce) remove_object(objects[i].name);
      }));
    }
    for (std::future<void>& worker : workers) worker.get();
    abort_uploads(*client_, prefix_of(folder));
  }

 private:
  std::string key_of(std::string_view name) const {
    expect(stays_inside_folder(name), "a stored file's name is relative, and has no empty part, . or ..");
    return root_ + std::string(name);
  }

  std::string prefix_of(std::string_view folder) const {
    if (folder.ends_with('/')) folder.remove_suffix(1);
    return folder.empty() ? root_ : key_of(folder) + "/";
  }

  void remove_object(const std::string& key) {
    if (key.empty()) return;  // that request would remove the bucket
    S3Request request{.method = HttpRequest::Method::kDelete, .key = key};
    const S3Answer answer = client_->send(request);
    if (!answer.succeeded() && !answer.lacks_object()) client_->fail(request, answer);
  }

  std::shared_ptr<S3Client> client_;
  std::string root_;  // "" or "prefix/"
};

}  // namespace

std::unique_ptr<Storage> make_s3_storage(std::string_view url, S3Settings settings) {
  return std::make_unique<S3Storage>(S3Url::parse(url), std::move(settings));
}

}  // namespace trireme
