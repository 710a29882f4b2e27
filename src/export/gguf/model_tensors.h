#pragma once

#include <functional>
#include <string>
#include <vector>

#include "export/gguf/dialect.h"
#include "model/parameters.h"

namespace trireme::gguf {

// A run of a parameter's rows, as llama.cpp wants them.
struct Piece {
  const Parameter* parameter = nullptr;
  int64_t first_row = 0;
  int64_t rows = 0;
  std::function<float(float)> map;  // of each value; empty for none
  bool pairs_halves = false;        // its rows go in the order 0, rows / 2, 1, rows / 2 + 1, ...
};

// One of the file's tensors: its pieces one after another, or else `values`.
struct ModelTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<Piece> pieces;
  bool stays_fp32 = false;
  bool is_side_by_side = false;       // each row is made of the same row of all the pieces
  std::vector<int64_t> column_order;  // the source of each column; empty if none moves
  std::vector<float> values;
};

// They point into `table`, which is the architecture's.
std::vector<ModelTensor> model_tensors(const Dialect& dialect, const Architecture& architecture,
                                       const ParameterTable& table);

}  // namespace trireme::gguf
