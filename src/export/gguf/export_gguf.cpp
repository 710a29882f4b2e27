#include "export/gguf/export_gguf.h"

#include <algorithm>

#include "base/stochastic_rounding.h"
#include "base/strings.h"
#include "base/wording.h"
#include "export/gguf/model_keys.h"
#include "export/gguf/model_tensors.h"
#include "model/peft.h"

namespace trireme::gguf {
namespace {

// llama.cpp strips spaces after special tokens if and only if this says "phi3", and then needs Phi-3's tokens.
std::string model_name(const fs::path& file, const Dialect& dialect, bool strips_as_phi3) {
  std::string name = printable(file.stem().string());
  const std::string lower = lower_case(name);
  const bool says_so = lower.find("phi3") != std::string::npos || lower.find("phi-3") != std::string::npos;
  if (says_so == strips_as_phi3) return name;
  return strips_as_phi3 ? name + " (phi3)" : (dialect.name == "phi3" ? "phi" : std::string(dialect.name));
}

Keys all_keys(Inputs& inputs, const Dialect& dialect, const Options& options) {
  inputs.tokenizer();  // which says so if there is none
  const GgufVocabulary vocabulary(inputs.tokenizer_source(), inputs.architecture().vocabulary);
  const Type type = options.type;
  Keys keys;
  keys.add("general.architecture", dialect.name);
  keys.add("general.type", "model");
  keys.add("general.name", model_name(options.file, dialect, vocabulary.strips_as_phi3));
  keys.add_count("general.file_type", type == Type::kQ8 ? 7 : (type == Type::kBF16 ? 32 : static_cast<int>(type)));
  keys.add_count("general.quantization_version", 2);
  add_model_keys(dialect, inputs.architecture(), keys);
  add_tokenizer_keys(vocabulary, inputs.chat_source(), inputs.stop_ids(), keys);
  return keys;
}

Type type_for(const ModelTensor& tensor, Type asked) {
  if (tensor.stays_fp32) return Type::kF32;
  return asked == Type::kQ8 && tensor.shape.back() % kQ8Block != 0 ? Type::kF16 : asked;
}

// Gives a tensor's values to the writer, a few rows at a time. Each weight is read once, as BaseHasher needs.
class TensorStream {
 public:
  TensorStream(const ModelTensor& tensor, Type type, const ReadRows& read, uint64_t seed, Writer& writer)
      : tensor_(tensor), dtype_(dtype_of(type)), read_(read), seed_(seed), writer_(writer) {}

  void run() {
    if (tensor_.pieces.empty()) return writer_.append(tensor_.values);
    if (tensor_.is_side_by_side) return run_side_by_side();
    for (const Piece& piece : tensor_.pieces) {
      const int64_t cols = piece.parameter->cols;
      const int64_t most = piece.pairs_halves ? piece.rows : divide_up(kChunk, cols);
      for (int64_t done = 0; done < piece.rows; done += most) {
        const int64_t rows = std::min(most, piece.rows - done);
        read_rows(piece, done, rows);
        ordered_.resize(values_.size());
        for (int64_t row = 0; row < rows; ++row) {
          const float* from = &values_[(piece.pairs_halves ? row / 2 + row % 2 * (rows / 2) : row) * cols];
          for (int64_t col = 0; col < cols; ++col)
            ordered_[row * cols + col] = from[tensor_.column_order.empty() ? col : tensor_.column_order[col]];
        }
        writer_.append(ordered_);
      }
    }
  }

 private:
  static constexpr int64_t kChunk = 1 << 18;

  void read_rows(const Piece& piece, int64_t first, int64_t rows) {
    const Parameter& parameter = *piece.parameter;
    const int64_t start = (piece.first_row + first) * parameter.cols;
    values_.resize(rows * parameter.cols);
    read_(parameter, start, values_);
    if (piece.map) std::ranges::transform(values_, values_.begin(), piece.map);
    if (dtype_) round_stochastically(values_, *dtype_, rounding_draws(seed_, parameter), start);
  }

  // The pieces may have more rows than the tensor.
  void run_side_by_side() {
    const int64_t width = tensor_.shape[1];
    const int64_t all = tensor_.pieces[0].rows;
    for (int64_t done = 0, rows = 0; done < all; done += rows) {
      rows = std::min(divide_up(kChunk, width), all - done);
      ordered_.resize(rows * width);
      for (int64_t first_col = 0; const Piece& piece : tensor_.pieces) {
        const int64_t cols = piece.parameter->cols;
        read_rows(piece, done, rows);
        for (int64_t row = 0; row < rows; ++row)
          std::copy_n(&values_[row * cols], cols, &ordered_[row * width + first_col]);
        first_col += cols;
      }
      if (done < tensor_.shape[0])
        writer_.append(std::span(ordered_).first(std::min(rows, tensor_.shape[0] - done) * width));
    }
  }

  const ModelTensor& tensor_;
  std::optional<DType> dtype_;
  const ReadRows& read_;
  uint64_t seed_;
  Writer& writer_;
  std::vector<float> values_;
  std::vector<float> ordered_;
};

}  // namespace

void export_model(Inputs& inputs, const WeightSource& weights, const Options& options) {
  const Architecture& architecture = inputs.architecture();
  const Dialect& dialect = dialect_for(architecture, inputs.config_file().string());
  const Keys keys = all_keys(inputs, dialect, options);
  const ParameterTable table(architecture, 1);
  const std::vector<ModelTensor> tensors = model_tensors(dialect, architecture, table);
  std::vector<TensorInfo> infos;
  infos.reserve(tensors.size());
  for (const ModelTensor& tensor : tensors)
    infos.push_back({tensor.name, tensor.shape, type_for(tensor, options.type)});

  const ReadRows read = merging_adapters(table, architecture.lora, std::bind_front(&WeightSource::read, &weights));
  Writer writer(options.file, keys, infos);
  for (size_t i = 0; i < tensors.size(); ++i) TensorStream(tensors[i], infos[i].type, read, options.seed, writer).run();
  if (options.check_weights) options.check_weights();
  writer.finish();
}

}  // namespace trireme::gguf
