// Quantises weights as they load, to the values that bitsandbytes gives with double quantisation.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>

#include "base/pulse.h"
#include "base/threads.h"
#include "model/expert_files.h"
#include "model/file_tensors.h"
#include "model/weight_source.h"

namespace trireme {
namespace {

constexpr int64_t kNf4Block = kNf4.run();
constexpr int64_t kBlocksPerSpan = kNf4.period() / kNf4Block;

float inverse_of(float largest) { return 1 / std::max(largest, 1e-38F); }

// A value's code is the number of these that lie below it.
std::vector<float> borders_of(std::span<const float> levels) {
  std::vector<float> borders;
  for (size_t i = 1; i < levels.size(); ++i) borders.push_back((levels[i - 1] + levels[i]) / 2);
  return borders;
}

// What the values of a whole matrix decide. They take a sixteenth of a byte for each.
struct Nf4Scales {
  explicit Nf4Scales(std::vector<float> largest_of_blocks) : largest(std::move(largest_of_blocks)) {
    static const std::vector<float> borders = borders_of(block_levels_of(kNf4));
    offset =
        static_cast<float>(std::accumulate(largest.begin(), largest.end(), 0.0) / static_cast<double>(largest.size()));
    spans.resize(divide_up(std::ssize(largest), kBlocksPerSpan));
    for (size_t i = 0; i < largest.size(); ++i)
      spans[i / kBlocksPerSpan] = std::max(spans[i / kBlocksPerSpan], std::abs(largest[i] - offset));
    for (size_t i = 0; i < largest.size(); ++i) {
      // On a CPU, bitsandbytes first rounds to 16 bits. Its GPU kernel does not, which moves one code in 500 by a
      // level.
      const float share = (largest[i] - offset) * inverse_of(spans[i / kBlocksPerSpan]);
      const float rounded = 2 * std::floor((share + 1) * 0.5F * 65535 + 0.5F) / 65535 - 1;
      blocks.push_back(static_cast<uint8_t>(std::ranges::lower_bound(borders, rounded) - borders.begin()));
    }
  }

  std::vector<float> largest;  // magnitude, in each block
  float offset = 0;
  std::vector<float> spans;
  std::vector<uint8_t> blocks;
};

// `values` are a matrix's from its `start`-th on, and are overwritten.
void encode_nf4(const Nf4Scales& scales, int64_t start, std::span<float> values, std::span<uint32_t> record) {
  static const std::vector<float> kept_borders = borders_of(levels_of(kNf4));
  std::array<float, 15> borders{};
  std::ranges::copy(kept_borders, borders.begin());
  const int64_t cols = std::ssize(values);
  const RecordParts parts = begin_record(kNf4, start, cols, scales.offset, record);
  std::memcpy(parts.spans.data(), &scales.spans[parts.first_span], parts.spans.size());
  std::memcpy(parts.blocks.data(), &scales.blocks[parts.first_block], parts.blocks.size());
  for (int64_t col = 0; col < cols;) {
    const float inverse = inverse_of(scales.largest[(start + col) / kNf4Block]);
    for (const int64_t end = std::min(cols, round_up(start + col + 1, kNf4Block) - start); col < end; ++col)
      values[col] *= inverse;
  }
  std::vector<int32_t> codes(round_up(cols, 2));
  for (int64_t col = 0; col < cols; ++col) {
    int32_t below = 0;
    for (const float border : borders) below += border < values[col] ? 1 : 0;
    codes[col] = below;
  }
  for (size_t i = 0; i < parts.codes.size(); ++i)
    parts.codes[i] = static_cast<std::byte>(codes[2 * i] | codes[2 * i + 1] << 4);
}

class Nf4Weights final : public WeightSource {
 public:
  Nf4Weights(const Architecture& architecture, SharedWeights base) : base_(std::move(base)) {
    const ParameterTable table(architecture, 1);
    for (const FileTensor& tensor : file_tensors(table)) {
      if (tensor[0]->format != kNf4) continue;
      Stored& own = tensors_[tensor[0]->stored.name];
      for (const Parameter* part : tensor) own.parts.emplace_back(*part).is_new = true;  // hidden from BaseHasher
      const int64_t files = std::ssize(names_by_expert(*tensor[0], architecture.names.experts));
      const int64_t matrices = files > 0 ? files : std::max<int64_t>(1, tensor[0]->experts);
      own.matrix_rows = tensor[0]->stored.size() / tensor[0]->cols / matrices;
    }
  }

  void read(const Parameter& parameter, int64_t first, std::span<float> values) const override {
    base_->read(parameter, first, values);
    if (!quantizes(parameter)) return;
    std::vector<uint32_t> record;
    while (!values.empty()) {
      const int64_t col = first % parameter.cols;
      const std::span<float> run = values.first(std::min(parameter.cols - col, std::ssize(values)));
      const Position at = position_of(parameter, first / parameter.cols);
      record.resize(kNf4.words(std::ssize(run)));
      encode_nf4(*scales_of(at), at.start + col, run, record);
      decode_record(kNf4, record, run);
      values = values.subspan(run.size());
      first += std::ssize(run);
    }
  }

  bool is_quantized(const Parameter& parameter) const override {
    return parameter.format == kNf4 || base_->is_quantized(parameter);
  }

  void read_records(const Parameter& parameter, const Block& block, std::span<uint32_t> records) const override {
    if (!quantizes(parameter)) return base_->read_records(parameter, block, records);
    const int64_t words = kNf4.words(block.cols);
    for (int64_t done = 0, count = 0; done < block.rows; done += count) {
      const Position at = position_of(parameter, block.first_row + done);
      const int64_t each = at.tensor->matrix_rows;
      count = std::min(block.rows - done, parameter.experts > 0 ? each - (block.first_row + done) % each : each);
      const std::shared_ptr<const Nf4Scales> scales = scales_of(at);
      parallel_for(count, 1, [&](int64_t first, int64_t last) {
        std::vector<float> values(block.cols);
        for (int64_t i = done + first; i < done + last; ++i) {
          const int64_t row = block.first_row + i;
          base_->read(parameter, row * parameter.cols + block.first_col, values);
          encode_nf4(*scales, position_of(parameter, row).start + block.first_col, values,
                     records.subspan(i * words, words));
        }
      });
    }
  }

  DType dtype() const override { return base_->dtype(); }
  uint64_t fingerprint() const override { return base_->fingerprint(); }
  std::vector<ExtraTensor> extra_tensors() const override { return base_->extra_tensors(); }
  const WrapperFiles* wrapper() const override { return base_->wrapper(); }

 private:
  // A stored tensor is quantised as one matrix. A stack of experts is one for each that would be a Linear.
  struct Stored {
    std::vector<Parameter> parts;
    int64_t matrix_rows = 0;
  };

  // Where a row lies.
  struct Position {
    const Stored* tensor = nullptr;
    int64_t matrix = 0;
    int64_t start = 0;  // among the matrix's values
  };

  struct Kept {
    Position of;
    std::shared_ptr<const Nf4Scales> scales;
  };

  bool quantizes(const Parameter& parameter) const {
    return parameter.format == kNf4 && !base_->is_quantized(parameter);
  }

  Position position_of(const Parameter& parameter, int64_t row) const {
    const Stored& tensor = tensors_.at(parameter.stored.name);
    const int64_t output = parameter.experts > 0 ? row : parameter.stored_output(row);
    return {&tensor, output / tensor.matrix_rows, output % tensor.matrix_rows * parameter.cols};
  }

  // Reads the whole matrix, a row at a time, whichever part of it this rank holds.
  Nf4Scales measure(const Position& at) const {
    const int64_t rows = at.tensor->matrix_rows;
    const int64_t cols = at.tensor->parts[0].cols;
    std::vector<std::pair<const Parameter*, int64_t>> sources(rows);
    for (const Parameter& part : at.tensor->parts) {
      for (int64_t i = 0; i < std::min(rows, part.rows); ++i) {
        const int64_t row = at.matrix * rows + i;
        sources[position_of(part, row).start / cols] = {&part, row};
      }
    }
    std::vector<float> largest(divide_up(rows * cols, kNf4Block));
    // So many rows are whole blocks, so no two threads share one.
    parallel_for(rows, kNf4Block, [&](int64_t first, int64_t last) {
      std::vector<float> values(cols);
      for (int64_t row = first; row < last; ++row) {
        base_->read(*sources[row].first, sources[row].second * cols, values);
        for (int64_t col = 0; col < cols;) {
          const int64_t block = (row * cols + col) / kNf4Block;
          // As integers, whose maximum the compiler may vectorise.
          auto most = std::bit_cast<int32_t>(largest[block]);
          for (const int64_t end = std::min(cols, (block + 1) * kNf4Block - row * cols); col < end; ++col)
            most = std::max(most, std::bit_cast<int32_t>(values[col]) & INT32_MAX);
          largest[block] = std::bit_cast<float>(most);
        }
      }
    });
    pulse::beat();
    return Nf4Scales(std::move(largest));
  }

  std::shared_ptr<const Nf4Scales> scales_of(const Position& at) const {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(
        kept_, [&](const Kept& kept) { return kept.of.tensor == at.tensor && kept.of.matrix == at.matrix; });
    if (found != kept_.end()) return found->scales;
    // Threads may be at as many matrices, if those are small.
    std::erase_if(kept_, [&](const Kept& kept) { return kept.of.tensor != at.tensor; });
    if (std::ssize(kept_) > thread_count()) kept_.erase(kept_.begin());
    return kept_.emplace_back(Kept{at, std::make_shared<const Nf4Scales>(measure(at))}).scales;
  }

  SharedWeights base_;
  std::map<std::string, Stored> tensors_;
  mutable std::mutex mutex_;
  mutable std::vector<Kept> kept_;
};

}  // namespace

std::unique_ptr<WeightSource> nf4_weights(const Architecture& architecture, SharedWeights base) {
  return std::make_unique<Nf4Weights>(architecture, std::move(base));
}

}  // namespace trireme
