#include "model/decoded_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/wording.h"

namespace trireme {
namespace {

constexpr std::string_view kNf4State = ".quant_state.bitsandbytes__nf4";
constexpr std::string_view kFp8Scales = "_scale_inv";
constexpr std::string_view kMxfp4Codes = "_blocks";
constexpr const char* kUseOtherFiles = "download the model again, or use the unquantised one with model.quantize=nf4";

StoredTensor as_bytes(StoredTensor tensor) {
  tensor.elements = tensor.bytes;
  return tensor;
}

// The one power of two that cuts `size` into so many parts; 0 if none does.
int64_t part_size(int64_t size, int64_t parts) {
  const auto each = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(divide_up(size, parts))));
  return divide_up(size, each) == parts ? each : 0;
}

}  // namespace

std::optional<std::string> QuantizedTensor::matrix_marked_by(std::string_view name) {
  for (const std::string_view ending : {kNf4State, kFp8Scales, kMxfp4Codes}) {
    if (name.ends_with(ending)) return std::string(name.substr(0, name.size() - ending.size()));
  }
  return std::nullopt;
}

QuantizedTensor::QuantizedTensor(const WeightFiles& files, const StoredTensor& mark) : files_(files), parts_{&mark} {
  const std::string name = *matrix_marked_by(mark.name);
  if (mark.name.ends_with(kNf4State)) {
    open_nf4(name, mark);
  } else if (mark.name.ends_with(kFp8Scales)) {
    open_fp8(name, mark);
  } else {
    open_mxfp4(name, mark);
  }
}

const StoredTensor& QuantizedTensor::take(const std::string& name) {
  const StoredTensor* part = files_.find(name);
  if (part != nullptr) return *parts_.emplace_back(part);
  throw InputError(files_.file_of(*parts_[0]).string(),
                   fmt::format("it has {}, and lacks {}", shorten(parts_[0]->name, 120), shorten(name, 120)),
                   kUseOtherFiles);
}

void QuantizedTensor::require(bool holds, const StoredTensor& part, std::string_view expected) const {
  if (holds) return;
  throw InputError(
      files_.file_of(part).string(),
      fmt::format("{} is {} {}, but should be {}", shorten(part.name, 120), part.stored_dtype, part.shape, expected),
      kUseOtherFiles);
}

void QuantizedTensor::check_levels(const StoredTensor& table, std::span<const float> expected) const {
  require(table.dtype == DType::kF32 && table.elements == std::ssize(expected), table, "the format's levels");
  std::vector<float> levels(expected.size());
  files_.read(table, 0, table.elements, levels.data());
  require(std::ranges::equal(levels, expected, [](float a, float b) { return std::abs(a - b) <= 1e-6F * std::abs(b); }),
          table, "the usual levels, and has others");
}

void QuantizedTensor::open_nf4(const std::string& name, const StoredTensor& state) {
  constexpr int64_t kMostStateBytes = 4096;
  constexpr int64_t kMostSide = 1 << 30;
  require(state.bytes <= kMostStateBytes, state, "a short JSON text");
  std::string text(state.bytes, '\0');
  files_.read(as_bytes(state), 0, state.bytes, text.data());
  const Json json = Json::parse(text, files_.file_of(state).string() + ": " + shorten(state.name, 120), kUseOtherFiles);
  format_ = json["nested_blocksize"] ? kNf4 : kSingleNf4;
  if (json["blocksize"].integer() != 64 || json["nested_blocksize"].integer_or(256) != 256)
    json.fail("only blocks of 64 values, and of 256 scales, are supported");
  for (const Json& side : json["shape"].items()) shape_.push_back(side.integer());
  if (shape_.size() != 2 || std::ranges::min(shape_) < 1 || std::ranges::max(shape_) > kMostSide)
    json["shape"].fail(json["shape"].shown() + " is not a matrix's");

  const int64_t size = product_of(shape_);
  codes_ = as_bytes(take(name));
  require(codes_.bytes == divide_up(size, 2), codes_, fmt::format("half a byte for each of {}", shape_));
  check_levels(take(name + ".quant_map"), levels_of(format_));
  spans_ = &take(name + (format_ == kNf4 ? ".nested_absmax" : ".absmax"));
  const int64_t spans = divide_up(size, format_.period());
  require(spans_->dtype && spans_->elements == spans, *spans_, fmt::format("{} floats", spans));
  if (format_ == kSingleNf4) return;
  blocks_ = &take(name + ".absmax");
  const int64_t blocks = divide_up(size, format_.run());
  require(blocks_->stored_dtype == "U8" && blocks_->elements == blocks, *blocks_, fmt::format("U8 [{}]", blocks));
  check_levels(take(name + ".nested_quant_map"), block_levels_of(format_));
  offset_ = static_cast<float>(json["nested_offset"].number());
}

void QuantizedTensor::open_fp8(const std::string& name, const StoredTensor& scales) {
  codes_ = take(name);
  shape_ = codes_.shape;
  require(codes_.stored_dtype == "F8_E4M3" && shape_.size() >= 2 && codes_.elements > 0, codes_, "a matrix in F8_E4M3");
  spans_ = &scales;
  const size_t last = shape_.size() - 1;
  const int64_t matrices = product_of(std::span(shape_).first(last - 1));
  const bool has_blocks = scales.shape.size() == shape_.size() && scales.elements > 0;
  const int64_t down = has_blocks ? scales.shape[last - 1] : 1;
  const int64_t across = has_blocks ? scales.shape[last] : 1;
  rows_per_scale_ = part_size(shape_[last - 1], down);
  const int64_t cols_per_scale = part_size(shape_[last], across);
  require(scales.dtype && scales.elements == matrices * down * across && rows_per_scale_ > 0 && cols_per_scale > 1,
          scales, fmt::format("a float for each block of {}", shape_));
  format_ = fp8_format(std::countr_zero(static_cast<uint64_t>(cols_per_scale)));
  // Transformers may scale the inputs too, to multiply in FP8. Here the matmuls are in bf16 or fp32.
  const StoredTensor* of_inputs = files_.find(name.substr(0, name.rfind('.')) + ".activation_scale");
  if (of_inputs != nullptr) parts_.push_back(of_inputs);
}

void QuantizedTensor::open_mxfp4(const std::string& name, const StoredTensor& blocks) {
  format_ = kMxfp4;
  codes_ = blocks;
  require(blocks.stored_dtype == "U8" && blocks.shape.size() == 4 && blocks.shape[3] == 16 && blocks.elements > 0,
          blocks, "U8 [experts, outputs, inputs / 32, 16]");
  shape_ = {blocks.shape[0], blocks.shape[1], blocks.shape[2]};
  blocks_ = &take(name + "_scales");
  require(blocks_->stored_dtype == "U8" && blocks_->shape == shape_, *blocks_, fmt::format("U8 {}", shape_));
  shape_.back() *= format_.run();
}

// A row that has one scale fits any FP8 format whose spans are no shorter.
bool QuantizedTensor::can_give(const RowFormat& format) const {
  return format == format_ ||
         (format.bits == 8 && format_.bits == 8 && std::min(format.period(), format_.period()) >= shape_.back());
}

void QuantizedTensor::read_floats(const StoredTensor& tensor, int64_t first, std::span<std::byte> to) const {
  const int64_t count = std::ssize(to) / size_of(DType::kF32);
  std::vector<std::byte> stored(to.size());
  files_.read(tensor, first, count, stored.data());
  convert_on_host(to.data(), DType::kF32, stored.data(), *tensor.dtype, count);
}

// NF4 has the first of two codes in the high half of their byte, and a run may start at the second.
void QuantizedTensor::read_codes(int64_t start, int64_t cols, std::span<std::byte> to) const {
  if (format_.bits == 8) return files_.read(codes_, start, cols, to.data());
  std::vector<uint8_t> bytes(to.size() + 1);
  files_.read(codes_, start / 2, divide_up(start + cols, 2) - start / 2, bytes.data());
  if (is_nf4(format_)) {
    for (uint8_t& byte : bytes) byte = std::rotl(byte, 4);
  }
  const int64_t shift = start % 2 * 4;
  for (size_t i = 0; i < to.size(); ++i) to[i] = static_cast<std::byte>((bytes[i] | bytes[i + 1] << 8) >> shift);
}

void QuantizedTensor::read_record(const RowFormat& format, int64_t start, int64_t cols,
                                  std::span<uint32_t> record) const {
  const int64_t width = shape_.back();
  // FP8's blocks start afresh in each row, and the others' run on through the tensor.
  RecordParts parts = begin_record(format, format.bits == 8 ? start % width : start, cols, offset_, record);
  if (format.bits == 8) {
    const int64_t row = start / width;
    const int64_t outputs = shape_[shape_.size() - 2];
    const int64_t band = row / outputs * divide_up(outputs, rows_per_scale_) + row % outputs / rows_per_scale_;
    parts.first_span += band * divide_up(width, format.period());
  }
  if (spans_ != nullptr) read_floats(*spans_, parts.first_span, parts.spans);
  if (blocks_ != nullptr) files_.read(*blocks_, parts.first_block, std::ssize(parts.blocks), parts.blocks.data());
  read_codes(start, cols, parts.codes);
}

void QuantizedTensor::read(int64_t start, std::span<float> values) const {
  std::vector<uint32_t> record(format_.words(std::ssize(values)));
  read_record(format_, start, std::ssize(values), record);
  decode_record(format_, record, values);
}

DecodedFiles::DecodedFiles(const fs::path& folder) : files_(WeightFiles::open(folder)) {
  std::set<const StoredTensor*> parts;
  std::vector<StoredTensor> matrices;
  for (const StoredTensor& tensor : files_.tensors()) {
    const std::optional<std::string> name = QuantizedTensor::matrix_marked_by(tensor.name);
    if (!name) continue;
    const QuantizedTensor& matrix = quantized_.try_emplace(*name, files_, tensor).first->second;
    parts.insert(matrix.parts().begin(), matrix.parts().end());
    matrices.push_back(
        {*name, std::string(name_of(matrix.format())), DType::kF32, matrix.shape(), product_of(matrix.shape())});
  }
  for (const StoredTensor& tensor : files_.tensors()) {
    if (!parts.contains(&tensor)) tensors_.push_back(tensor);
  }
  tensors_.insert(tensors_.end(), matrices.begin(), matrices.end());
  for (const StoredTensor& tensor : tensors_) by_name_[tensor.name] = &tensor;
}

const StoredTensor* DecodedFiles::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

const QuantizedTensor* DecodedFiles::quantized(const StoredTensor& tensor) const {
  const auto found = quantized_.find(tensor.name);
  return found == quantized_.end() || tensor.bytes > 0 ? nullptr : &found->second;
}

const fs::path& DecodedFiles::file_of(const StoredTensor& tensor) const {
  const QuantizedTensor* matrix = quantized(tensor);
  return files_.file_of(matrix != nullptr ? *matrix->parts().front() : tensor);
}

void DecodedFiles::read(const StoredTensor& tensor, int64_t first, int64_t count, void* to) const {
  const QuantizedTensor* matrix = quantized(tensor);
  if (matrix == nullptr) return files_.read(tensor, first, count, to);
  const int64_t width = tensor.shape.back();
  for (int64_t done = 0, run = 0; done < count; done += run) {
    run = std::min(width - (first + done) % width, count - done);
    matrix->read(first + done, std::span(static_cast<float*>(to) + done, run));
  }
}

}  // namespace trireme
