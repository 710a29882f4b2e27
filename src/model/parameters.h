#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "base/window.h"
#include "model/architecture.h"

namespace trireme {

// Where a module sits, as far as loading, initialising and exporting care.
enum class Site {
  kTable,  // the embedding or the output head
  kChannels,
  kBranchEnd,  // a projection whose output is added to the residual stream
  kTransform,  // of the head
  kLogitBias,
  kClassifier,
  kRouter,     // a matrix of which Transformers makes no Linear, so that PEFT adapts it as a parameter
  kDecayRate,  // of a gated delta layer
  // Performer's. They get no gradient, but each epoch draws them anew, so they are kept as if they trained.
  kRandomFeatures,
  kOther,
};

// In its unit, a parameter with a row per token is followed by rows of zeros up to a multiple of this. The head's
// matmuls take those too, since a GPU's fast kernels need sides that are whole multiples of 16 bytes.
inline constexpr int64_t kVocabularyMultiple = 64;

// A module's tensors. The last three are LoRA's: A, B, and a frozen table's rows that train; see token_rows.h.
enum class Kind { kWeight, kBias, kAdapterIn, kAdapterOut, kTokenRows, kCount };

// Decides weight decay and the initial value.
enum class Role { kMatrix, kNorm, kBias };

// What each tensor-parallel rank holds of a parameter, or for experts each rank of an expert group. A vector's elements
// count as rows.
enum class Split { kWhole, kRows, kCols };

// One tensor of the Hugging Face model, or a part of one that is fused, such as the keys' rows. Loading, saving,
// sharding, decay and the gradient norm all read this.
struct Parameter {
  // Where files have it. Its rows form equal groups, such as heads or experts. Column c of row i of group g is the
  // stored tensor's element origin + g * group_step + i * row_step + c * col_step.
  struct Stored {
    std::string name;
    std::vector<int64_t> shape;
    int64_t origin = 0;
    int64_t row_step = 0;
    int64_t col_step = 1;
    int64_t groups = 1;
    int64_t group_step = 0;
    bool alternates = false;  // the two halves of a group's rows take turns

    int64_t size() const;
  };

  std::string name;  // the stored one; a part's ends in its label, as "#k"
  Role role;
  Split split;
  int64_t rows;  // logical shape; a projection's rows are its outputs
  int64_t cols;
  int64_t local_rows;  // on every tensor-parallel rank; the last may have rows of padding
  int64_t local_cols;
  int copies = 1;      // how many neighbouring tensor-parallel ranks hold the same block
  int64_t offset = 0;  // in its unit
  int unit = 0;

  std::string module;
  Site site = Site::kOther;
  Kind kind = Kind::kWeight;
  Stored stored;
  float initial_value = 0;  // of a vector's elements, from scratch
  bool trains = true;
  bool is_new = false;             // pretrained files do not have it
  std::vector<int32_t> token_ids;  // of Kind::kTokenRows, one for each row
  int64_t experts = 0;             // how many are stacked in its rows, if it lies in a unit of experts
  double use = 1;                  // the share of a matrix's elements by which a token is multiplied
  bool is_buffer = false;          // PyTorch does not count it as a parameter, and it gets no gradient
  bool is_fp32 = false;            // whatever the precision of the run and of its export
  int64_t fan_in = 0;              // of a bias: the columns of its module's matrix
  RowFormat format;                // of its values, if they are quantised
  int64_t packed_offset = 0;       // in the words of a unit that is packed
  std::optional<bool> decays;      // if the optimizer's rule for its role is not to decide that

  int64_t size() const { return rows * cols; }
  std::vector<int64_t> shape() const { return role == Role::kMatrix ? std::vector{rows, cols} : std::vector{rows}; }
  // The element of the stored tensor at which a row starts.
  int64_t stored_row_start(int64_t row) const;
  // The number of a row among all the stored tensor's outputs, whether that is transposed or not.
  int64_t stored_output(int64_t row) const;
  bool is_transposed() const { return stored.col_step > 1 && stored.row_step == 1; }
  // What a row takes of a packed unit. One that is not quantised, but shares a matmul with some that are, is in fp32.
  int64_t record_words() const { return format ? format.words(local_cols) : local_cols; }
  bool is_stored_in_order() const { return stored.groups == 1 && stored.row_step == cols && stored.col_step == 1; }
  // Whether it is a tensor of its module's parent in Transformers, whose name then has no `ending_of` its kind.
  bool is_bare() const;
  bool is_adapter() const { return kind == Kind::kAdapterIn || kind == Kind::kAdapterOut || kind == Kind::kTokenRows; }
  bool has_a_row_per_token() const {
    return (site == Site::kTable && (kind == Kind::kWeight || kind == Kind::kAdapterOut)) || site == Site::kLogitBias;
  }
  // A tensor-parallel rank's block: where it lies, and how many of its elements are not padding.
  Window window(int tensor_rank) const;
  int64_t held_size(int tensor_rank) const;
  // Of the ranks that hold one block, the first answers for it.
  bool is_first_copy(int tensor_rank) const { return tensor_rank % copies == 0; }
};

// What follows the module in a tensor's name: ".weight", ".lora_A.weight" and so on.
std::string ending_of(Kind kind);

// Parameters that are gathered, used and reduced together, as one flat buffer. Only a unit that trains has gradients,
// master weights and moments. It may hold the frozen parts of a fused module, whose gradients are then ignored.
struct Unit {
  std::vector<Parameter> parameters;
  int layer = 0;
  bool trains = true;
  bool is_table = false;
  bool is_fp32 = false;      // see Parameter
  bool has_experts = false;  // and nothing else. It is split and sharded over ranks in a way of its own
  int64_t size = 0;
  int64_t whole_size = 0;  // parameters with Split::kWhole come first, and end here

  // Unless it is 0, the unit is packed: it holds `size` words of records, and the model gets this many weights.
  int64_t expanded_size = 0;

  bool is_packed() const { return expanded_size > 0; }
  // That of its weights, where others have `usual`.
  DType dtype(DType usual) const { return is_packed() ? DType::kI32 : (is_fp32 ? DType::kF32 : usual); }
};

// What the model computes with as one: a norm, a table, or one or more projections of one input, stacked by rows.
struct Module {
  struct Matrix {
    int64_t offset = 0;
    int64_t rows = 0;  // 0 if the model has none
    int64_t cols = 0;
    bool trains = false;
    int unit = 0;  // among its Layer's
  };

  // The outputs that one adapter adds to. Adapter i has the i-th `rank` rows of A, and `count` rows of B.
  struct Adapted {
    int64_t first_output;
    int64_t count;
    int64_t first_row;
  };

  std::string name;  // of the first in the stack
  std::array<Matrix, static_cast<size_t>(Kind::kCount)> matrices;
  std::vector<Adapted> adapted;

  const Matrix& operator[](Kind kind) const { return matrices[static_cast<size_t>(kind)]; }
};

// What the model uses at one time: the embedding, the other inputs' tables, a block, what follows the blocks, or the
// head.
struct Layer {
  enum Part { kFrozen, kTrained, kPacked, kFrozenExperts, kTrainedExperts, kPackedExperts, kParts };

  std::array<int, kParts> units = {-1, -1, -1, -1, -1, -1};  // -1 for a part that it lacks
  std::vector<Module> modules;

  // One with no matrices if the layer has none of that name. It searches, so it is for start-up.
  const Module& operator[](std::string_view name) const;
};

// Every parameter of the model, laid out for one tensor-parallel and one expert-parallel degree. Layers and units are
// numbered in the order of use.
class ParameterTable {
 public:
  ParameterTable(const Architecture& architecture, int tensor_degree, int expert_degree = 1);

  std::span<const Unit> units() const { return units_; }
  const Unit& operator[](int unit) const { return units_[unit]; }
  std::vector<const Parameter*> parameters() const;

  static constexpr int kEmbedding = 0;
  static constexpr int kInputs = 1;
  static int block(int64_t index) { return static_cast<int>(2 + index); }
  int ending() const { return ending_; }
  int head() const { return head_; }  // kEmbedding if tied; with a classifier, an empty layer
  int layer_count() const { return static_cast<int>(layers_.size()); }
  const Layer& layer(int index) const { return layers_[index]; }
  // No gradient is needed below it.
  int first_trained_layer() const;

  int64_t parameter_count() const;
  int64_t trained_count() const;

 private:
  std::vector<Layer> layers_;
  std::vector<Unit> units_;
  int ending_;
  int head_;
};

}  // namespace trireme
