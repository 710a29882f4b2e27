#include "train/checkpoint/writing.h"

#include <algorithm>
#include <array>

#include "base/hash.h"
#include "store/safetensors.h"

namespace trireme {
namespace {

// An Upload that is given whole blocks, and keeps their checksums.
class PartWriter {
 public:
  PartWriter(Storage& storage, const std::string& folder, const std::string& name, int64_t bytes)
      : upload_(storage.create(folder + "/" + name, bytes)), part_{name, bytes} {
    block_.reserve(std::min(bytes, Manifest::kBlockBytes));
  }

  void append(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const size_t count = std::min<size_t>(bytes.size(), Manifest::kBlockBytes - block_.size());
      block_.insert(block_.end(), bytes.data(), bytes.data() + count);
      bytes = bytes.subspan(count);
      if (std::ssize(block_) == Manifest::kBlockBytes) flush();
    }
  }

  Manifest::Part finish() {
    if (!block_.empty()) flush();
    upload_->finish();
    return std::move(part_);
  }

 private:
  void flush() {
    part_.checksums.push_back(hash_of(block_));
    upload_->append(block_);
    block_.clear();
  }

  std::unique_ptr<Upload> upload_;
  Manifest::Part part_;
  std::vector<std::byte> block_;
};

}  // namespace

std::string saved_name(Kept kind, const Parameter& parameter) {
  constexpr std::array kPrefixes = {"weights/", "mean/", "variance/"};
  return kPrefixes[static_cast<size_t>(kind)] + parameter.name;
}

Manifest write_pieces(Storage& storage, const std::string& folder, const std::string& name,
                      std::span<const KeptPiece> pieces, const Download& download) {
  // A whole tensor keeps its shape, for those who open the file with other tools.
  std::vector<TensorSpec> specs;
  for (const auto& [kind, piece, values] : pieces) {
    const bool whole = piece.size == piece.parameter->size();
    specs.push_back(
        {saved_name(kind, *piece.parameter), values.dtype, whole ? piece.parameter->shape() : std::vector{piece.size}});
  }
  const std::string header = safetensors_header(specs);

  Manifest fragment;
  int64_t offset = std::ssize(header);
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Piece& piece = pieces[i].piece;
    fragment.tensors[specs[i].name] = {
        specs[i].dtype, piece.parameter->shape(), {{0, offset, piece.size, piece.window}}};
    offset += specs[i].bytes();
  }

  PartWriter writer(storage, folder, name, offset);
  writer.append(std::as_bytes(std::span(header)));
  constexpr int64_t kChunk = 1 << 16;  // elements; few enough to stay in the cache
  std::vector<std::byte> bytes;
  for (const KeptPiece& piece : pieces) {
    for (int64_t done = 0; done < piece.values.cols; done += kChunk) {
      const Tensor chunk = piece.values.col_range(done, std::min(kChunk, piece.values.cols - done));
      bytes.resize(chunk.bytes());
      download(bytes.data(), chunk);
      writer.append(bytes);
    }
  }
  fragment.parts = {writer.finish()};
  return fragment;
}

Manifest::Part write_part(Storage& storage, const std::string& folder, const std::string& name,
                          std::string_view contents) {
  PartWriter writer(storage, folder, name, std::ssize(contents));
  writer.append(std::as_bytes(std::span(contents)));
  return writer.finish();
}

}  // namespace trireme
