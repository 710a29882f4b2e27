#include "data/cache/cache_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "base/pulse.h"
#include "base/tensor.h"
#include "data/sample_buffer.h"

namespace trireme {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Header {
  std::array<char, 8> magic = {'T', 'R', 'I', 'T', 'O', 'K', 'E', 'N'};
  uint32_t version = kCacheVersion;
  uint32_t id_bytes = sizeof(int32_t);

  bool operator==(const Header&) const = default;
};

struct Trailer {
  uint64_t words = 0;
  uint64_t entries = 0;
  uint64_t report_bytes = 0;
  uint64_t checksum = 0;
};

constexpr int64_t kChecksumBlock = 1 << 20;
constexpr int64_t kVerifiedBytes = int64_t{256} << 20;
constexpr int64_t kWriteBehindBytes = 8 << 20;  // small, so that the disk is done by the next turn

template <class T>
std::string_view bytes_of(const T* values, size_t count = 1) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

uint64_t checksum_of(std::string_view bytes, uint64_t checksum) {
  for (size_t at = 0; at < bytes.size(); at += kChecksumBlock) {
    const std::string_view block = bytes.substr(at, kChecksumBlock);
    checksum = hash_of(std::as_bytes(std::span(block)), checksum);
    pulse::beat();
  }
  return checksum;
}

[[noreturn]] void fail(const fs::path& path, std::string_view problem) {
  throw InputError(path.string(), problem, "remove the file");
}

class Mapping {
 public:
  explicit Mapping(const fs::path& path) {
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    struct stat status {};
    if (descriptor >= 0 && ::fstat(descriptor, &status) == 0) {
      size_ = status.st_size;
      address_ = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor, 0);
    }
    const int error = errno;
    if (descriptor >= 0) ::close(descriptor);
    if (address_ == MAP_FAILED && error == ENOMEM)
      throw MemoryError(path.string(), "there is no address space to map the file", "raise the limit; see `ulimit -v`");
    if (address_ == MAP_FAILED) fail(path, "cannot map the file: " + std::generic_category().message(error));
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { ::munmap(address_, size_); }

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }
  // Takes the pages out of this process, though not out of the page cache.
  void release() const { ::madvise(address_, size_, MADV_DONTNEED); }

 private:
  void* address_ = MAP_FAILED;
  size_t size_ = 0;
};

// Runs of samples are checked from all over the file, since reading all of a large one would hold up every start.
void verify(const Mapping& mapping, const SampleTable& table, int64_t words, const fs::path& path) {
  constexpr int64_t kRunWords = 1 << 20;
  const int64_t every = std::max<int64_t>(1, divide_up(words * 4, kVerifiedBytes));
  int64_t offset = 0;
  for (const SampleEntry& entry : std::span(table.entries, table.size)) {
    if (entry.offset != offset || entry.length < 1 || entry.extra < 0 || entry.second < 0 ||
        entry.second >= entry.length || entry.words() > words - offset)
      fail(path, "its index is damaged");
    if (offset / kRunWords % every == 0 && entry.hash != entry.hash_with(table.words + offset))
      fail(path, "its tokens are damaged");
    if (offset / kRunWords / 8 != (offset + entry.words()) / kRunWords / 8) mapping.release();
    offset += entry.words();
    pulse::beat();
  }
  mapping.release();
}

}  // namespace

CacheWriter::CacheWriter(fs::path draft) : draft_(std::move(draft)) {}

CacheWriter::~CacheWriter() {
  std::error_code ignored;
  fs::remove(draft_, ignored);
  fs::remove(entries_path(), ignored);
}

fs::path CacheWriter::entries_path() const { return draft_.string() + ".entries"; }

void CacheWriter::restart() {
  file_.emplace(draft_, File::Mode::kReplace);
  entries_.emplace(entries_path(), File::Mode::kReplace);
  words_ = 0;
  samples_ = 0;
  const Header header;
  file_->write(bytes_of(&header));
}

void CacheWriter::append(const SampleBuffer& samples) {
  if (!file_) restart();
  std::vector<SampleEntry> entries = samples.entries;
  for (SampleEntry& entry : entries) entry.offset += words_;
  entries_->write(bytes_of(entries.data(), entries.size()));
  file_->write(bytes_of(samples.words.data(), samples.words.size()));
  words_ += std::ssize(samples.words);
  samples_ += std::ssize(entries);
  unsent_bytes_ += 4 * std::ssize(samples.words);
  if (unsent_bytes_ < kWriteBehindBytes) return;
  file_->write_behind();
  unsent_bytes_ = 0;
}

void CacheWriter::finish(const ReadReport& report) {
  if (!file_) restart();
  file_->write(std::string(words_ % 2 * 4, '\0'));
  const std::string json = report.json();
  Trailer trailer{static_cast<uint64_t>(words_), static_cast<uint64_t>(samples_), json.size()};

  entries_.reset();
  const File entries(entries_path(), File::Mode::kRead);
  std::string block;
  for (int64_t at = 0, size = samples_ * int64_t{sizeof(SampleEntry)}; at < size; at += kChecksumBlock) {
    block.resize(std::min(kChecksumBlock, size - at));
    entries.read_at(at, block.data(), std::ssize(block));
    trailer.checksum = checksum_of(block, trailer.checksum);
    file_->write(block);
    if (at % kWriteBehindBytes == 0) file_->write_behind();
  }
  trailer.checksum = checksum_of(json, trailer.checksum);
  file_->write(json);
  file_->write(bytes_of(&trailer));
  file_->sync();
  file_.reset();
}

ReadSamples map_cache_file(const fs::path& path) {
  const auto mapping = std::make_shared<Mapping>(path);
  const std::string_view bytes = mapping->bytes();
  Header header;
  Trailer trailer;
  if (bytes.size() < sizeof header + sizeof trailer) fail(path, "it is cut short");
  std::memcpy(&header, bytes.data(), sizeof header);
  std::memcpy(&trailer, bytes.data() + bytes.size() - sizeof trailer, sizeof trailer);
  const bool is_first_version = header == Header{.version = 1};
  if (header != Header() && !is_first_version)
    fail(path, fmt::format("it is no token cache of version {}", kCacheVersion));
  const size_t entry_bytes = is_first_version ? offsetof(SampleEntry, second) : sizeof(SampleEntry);

  const size_t entries_at = sizeof header + (trailer.words + trailer.words % 2) * sizeof(int32_t);
  const size_t report_at = entries_at + trailer.entries * entry_bytes;
  if (std::max({trailer.words, trailer.entries, trailer.report_bytes}) > bytes.size() ||
      report_at + trailer.report_bytes + sizeof trailer != bytes.size())
    fail(path, "it is cut short");
  const std::string_view json = bytes.substr(report_at, trailer.report_bytes);
  if (checksum_of(json, checksum_of(bytes.substr(entries_at, report_at - entries_at), 0)) != trailer.checksum)
    fail(path, "its index is damaged");

  SampleTable table{reinterpret_cast<const SampleEntry*>(bytes.data() + entries_at),
                    static_cast<int64_t>(trailer.entries),
                    reinterpret_cast<const int32_t*>(bytes.data() + sizeof header), mapping};
  if (is_first_version) {
    const auto widened = std::make_shared<std::pair<std::shared_ptr<Mapping>, std::vector<SampleEntry>>>(
        mapping, std::vector<SampleEntry>(trailer.entries));
    for (size_t i = 0; i < trailer.entries; ++i)
      std::memcpy(static_cast<void*>(&widened->second[i]), bytes.data() + entries_at + i * entry_bytes, entry_bytes);
    table = {widened->second.data(), table.size, table.words, widened};
  }
  verify(*mapping, table, static_cast<int64_t>(trailer.words), path);
  return {SampleSet(table), ReadReport::parse(json)};
}

}  // namespace trireme
