#pragma once

#include <vector>

#include "model/parameters.h"

namespace trireme {

// Lays one layer's modules out in units, and decides what trains and what gets an adapter.
class LayerBuilder {
 public:
  // One of the Hugging Face model's modules, in a stack. Parts with the same name are one tensor in files.
  struct Part {
    std::string module;
    int64_t rows;
    std::string_view label;  // tells such parts apart. Checkpoints have it, so it must not change
    int copies = 1;          // as in Parameter, if the rows are split
    bool is_new = false;
  };
  using Parts = std::vector<Part>;

  LayerBuilder(const Architecture& architecture, int tensor_degree)
      : architecture_(architecture), degree_(tensor_degree) {}

  int tensor_degree() const { return degree_; }

  // Projections from the residual stream, whose outputs are split between tensor-parallel ranks.
  void add_column_parallel(const Parts& parts, bool with_bias);
  // A projection to the residual stream, whose inputs are split.
  void add_row_parallel(const std::string& module, int64_t inputs, bool with_bias);
  void add_norm(const NormSpec& norm, int64_t size, Site site = Site::kOther);
  // The embedding or the head, with its token rows.
  void add_table(const std::string& module);
  // As wide as the residual stream, whole on every rank, and never adapted.
  void add_matrix(const Parts& parts, Site site);
  void add_bias(const Parts& parts, Split split, Site site);

  // Appends the layer and its units.
  void finish(std::vector<Layer>& layers, std::vector<Unit>& units);

 private:
  // One matrix of a Module.
  struct Stack {
    size_t module;
    std::vector<Parameter> parameters;
  };

  // What the parameters of a stack have in common.
  struct Form {
    Kind kind;
    Role role;
    Split split;
    int64_t cols = 1;
    Site site = Site::kOther;
  };

  // The index of the module of that name, which is added if it is new.
  size_t module_named(const std::string& name);
  std::vector<Parameter>& add(size_t module, const Parts& parts, const Form& form);
  std::vector<Parameter>& add(const Parts& parts, const Form& form) {
    return add(module_named(parts[0].module), parts, form);
  }
  void add_projection(const Parts& parts, Split split, int64_t inputs, bool with_bias);
  void add_adapters(const Parts& parts, Split split, int64_t inputs);
  bool gets_adapter(const std::string& module) const;
  bool trains(const Parameter& parameter) const;
  void place(Stack& stack, int number, Unit& unit);

  const Architecture& architecture_;
  int degree_;
  Layer layer_;
  std::vector<Stack> stacks_;
};

}  // namespace trireme
