// A shard of MosaicML's `streaming`: the number of rows, the offset of each and of their end, JSON that describes the
// columns, and the rows. Those numbers have 32 bits.

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/pulse.h"
#include "base/wording.h"
#include "data/files/mds_columns.h"
#include "data/files/records.h"

namespace trireme {
namespace {

constexpr const char* kFetchShardAgain = "copy or download it again";
constexpr uint64_t kLongestConfig = 1 << 20;

// It grows with what is there, so a false count costs no memory.
std::string read_exactly(ByteStream& bytes, uint64_t count) {
  constexpr uint64_t kChunk = 1 << 20;
  std::string text;
  while (text.size() < count) {
    const size_t before = text.size();
    text.resize(std::min(count, before + kChunk));
    text.resize(before + bytes.read(text.data() + before, text.size() - before));
    if (text.size() == before) throw InputError(bytes.name(), "the MDS shard is cut short", kFetchShardAgain);
  }
  return text;
}

uint64_t header_size(uint64_t rows) { return 4 * (rows + 2); }

std::vector<uint32_t> read_offsets(ByteStream& bytes) {
  const auto fail = [&] {
    throw InputError(bytes.name(), "the file does not start as an MDS shard does",
                     "copy it again; if it is compressed, use gzip or zstd");
  };
  const std::string start = read_exactly(bytes, 8);
  MdsBytes numbers(start);
  const uint64_t rows = numbers.take_unsigned(4);
  std::vector<uint32_t> offsets = {static_cast<uint32_t>(numbers.take_unsigned(4))};
  if (offsets[0] < header_size(rows) || offsets[0] - header_size(rows) > kLongestConfig || 4 * rows > kLongestRow)
    fail();

  const std::string others = read_exactly(bytes, 4 * rows);
  for (numbers = MdsBytes(others); !numbers.rest().empty();)
    offsets.push_back(static_cast<uint32_t>(numbers.take_unsigned(4)));
  if (!std::ranges::is_sorted(offsets)) fail();
  return offsets;
}

class MdsRecords : public RecordSource {
 public:
  MdsRecords(std::unique_ptr<ByteStream> bytes, const ReadOptions& options,
             const std::function<bool(std::string_view)>& goes_with_ids)
      : bytes_(std::move(bytes)),
        offsets_(read_offsets(*bytes_)),
        columns_(Json::parse(read_exactly(*bytes_, offsets_[0] - header_size(offsets_.size() - 1)), bytes_->name(),
                             kFetchShardAgain),
                 options, goes_with_ids) {}

  std::optional<int64_t> rows() const override { return std::ssize(offsets_) - 1; }

  std::optional<Record> next() override {
    if (done_ + 1 == offsets_.size()) return std::nullopt;
    const uint64_t size = offsets_[done_ + 1] - offsets_[done_];
    Record record{.number = static_cast<int64_t>(++done_)};
    if (size > kLongestRow) {
      throw InputError(fmt::format("{}: row {}", bytes_->name(), done_),
                       "the row is longer than " + format_bytes(kLongestRow), "split it");
    }
    try {
      record.text = columns_.json_of(read_exactly(*bytes_, size));
    } catch (const BadRow& bad) {
      record.fault = bad;
    }
    pulse::beat();
    return record;
  }

 private:
  std::unique_ptr<ByteStream> bytes_;
  std::vector<uint32_t> offsets_;
  MdsColumns columns_;
  size_t done_ = 0;
};

}  // namespace

std::unique_ptr<RecordSource> mds_records(std::unique_ptr<ByteStream> bytes, const ReadOptions& options,
                                          const std::function<bool(std::string_view name)>& goes_with_ids) {
  return std::make_unique<MdsRecords>(std::move(bytes), options, goes_with_ids);
}

}  // namespace trireme
