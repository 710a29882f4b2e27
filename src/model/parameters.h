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

// Decides weight decay and the initial value.
enum class Role { kMatrix, kNorm, kBias };

// What each tensor-parallel rank holds of a parameter. A vector's elements count as rows.
enum class Split { kWhole, kRows, kCols };

// One tensor of the Hugging Face model. Loading, saving, sharding, decay and the gradient norm all read this.
struct Parameter {
  std::string name;
  Role role;
  Split split;
  int64_t rows;  // logical shape
  int64_t cols;
  int64_t local_rows;  // on every tensor-parallel rank; the last may have rows of padding
  int64_t local_cols;
  int64_t offset;  // in its unit
  int unit = 0;

  int64_t size() const { return rows * cols; }
  std::vector<int64_t> shape() const { return role == Role::kMatrix ? std::vector{rows, cols} : std::vector{rows}; }
  // A tensor-parallel rank's block: where it lies, and how many of its elements are not padding.
  Window window(int tensor_rank) const;
  int64_t held_size(int tensor_rank) const;
};

// Parameters that are gathered, used and reduced together, as one flat buffer.
struct Unit {
  struct Matrix {
    int64_t offset = 0;
    int64_t rows = 0;
    int64_t cols = 0;
  };

  std::vector<Parameter> parameters;
  std::array<Matrix, static_cast<size_t>(Slot::kCount)> slots;
  int64_t size = 0;
  int64_t whole_size = 0;  // parameters with Split::kWhole come first, and end here

  bool has(Slot slot) const { return slots[static_cast<size_t>(slot)].rows > 0; }
  // The slot inside the unit's weights or gradients; "not given" if the model has none.
  Tensor view(const Tensor& flat, Slot slot) const;
};

// Every parameter of the model, laid out for one tensor-parallel degree. Units are numbered in the order of use.
class ParameterTable {
 public:
  ParameterTable(const Architecture& architecture, int tensor_degree);

  std::span<const Unit> units() const { return units_; }
  const Unit& operator[](int unit) const { return units_[unit]; }

  static constexpr int kEmbedding = 0;
  static int block(int64_t index) { return static_cast<int>(1 + index); }
  int final_norm() const { return final_norm_; }
  int head() const { return head_; }  // kEmbedding if tied

  int64_t parameter_count() const;

 private:
  std::vector<Unit> units_;
  int final_norm_;
  int head_;
};

}  // namespace trireme
