#pragma once

#include <vector>

#include "model/parameters.h"

namespace trireme {

// Lays one layer's modules out in units, and decides what trains and what gets an adapter.
class LayerBuilder {
 public:
  // One module of a slot. Parts with the same name are one tensor in files.
  struct Part {
    std::string module;
    int64_t rows;
    bool is_new = false;
  };
  using Parts = std::vector<Part>;

  LayerBuilder(const Architecture& architecture, int tensor_degree)
      : architecture_(architecture), degree_(tensor_degree) {}

  void add_matrix(Slot slot, Split split, const Parts& parts, int64_t cols);
  // The embedding or the head, with its token rows.
  void add_table(const std::string& module);
  void add_bias(Slot slot, Split split, const Parts& parts);
  void add_norm(Slot slot, const std::string& module, int64_t size);
  // One of a block's, whose outputs (kRows) or inputs (kCols) are split.
  void add_projection(Slot slot, Split split, const Parts& parts, int64_t inputs, bool with_bias);

  // Appends the layer and its units.
  void finish(std::vector<Layer>& layers, std::vector<Unit>& units);

 private:
  using Stack = std::vector<Parameter>;

  Stack& add(Slot slot, Kind kind, Role role, Split split, const Parts& parts, int64_t cols);
  void add_adapters(Slot slot, Split split, const Parts& parts, int64_t inputs);
  bool gets_adapter(const std::string& module) const;
  bool trains(const Parameter& parameter) const;
  void place(Stack& stack, int number, Unit& unit);

  const Architecture& architecture_;
  int degree_;
  Layer layer_;
  std::vector<Stack> stacks_;
};

}  // namespace trireme
