#pragma once

#include <vector>

#include "model/parameters.h"

namespace trireme {

// Lays one layer's modules out in units, and decides what trains and what gets an adapter.
class LayerBuilder {
 public:
  // One of the Hugging Face model's modules, in a stack. Neighbours with the same name are one tensor in files.
  struct Part {
    std::string module;
    int64_t rows;
    std::string_view label;  // tells such parts apart. Checkpoints have it, so it must not change
    int copies = 1;          // as in Parameter, if the rows are split
    bool is_new = false;
    // Unless it is 0, files have so many groups of rows of each such part in turn, and those of the last part first.
    int64_t groups = 0;
  };
  using Parts = std::vector<Part>;

  // A matrix for each expert, as one tensor.
  struct ExpertStack {
    std::string tensor;
    int64_t experts;
    int64_t outputs;
    int64_t inputs;
    double use;  // as in Parameter
    Site site = Site::kOther;
    bool transposed = false;  // files have [experts, inputs, outputs]
    bool alternates = false;  // as in Parameter::Stored
    // The names of the projections that it stands for. A job that targets them all gets one adapter of their ranks.
    std::vector<std::string> stands_for;
  };

  LayerBuilder(const Architecture& architecture, int tensor_degree, int expert_degree)
      : architecture_(architecture), degree_(tensor_degree), expert_ranks_(tensor_degree * expert_degree) {}

  const Architecture& architecture() const { return architecture_; }
  int tensor_degree() const { return degree_; }
  // Whether the job's adapters target any of these projections of the experts in `parent`.
  bool targets(const std::string& parent, std::initializer_list<std::string_view> modules) const;

  // Projections from the residual stream, whose outputs are split between tensor-parallel ranks.
  void add_column_parallel(const Parts& parts, bool with_bias);
  // A projection to the residual stream, whose inputs are split.
  void add_row_parallel(const std::string& module, int64_t inputs, bool with_bias);
  // A projection that every rank holds whole.
  void add_replicated(const std::string& module, int64_t outputs, int64_t inputs, Site site = Site::kOther);
  // The same for one that chooses among branches. It gets an adapter only if the job names it.
  void add_gate(const std::string& module, int64_t outputs, bool with_bias, Site site = Site::kOther);
  void add_experts(const ExpertStack& stack);
  // `split` says whether the experts' ranks share it out, or all hold it whole.
  void add_expert_bias(const ExpertStack& stack, Split split);
  // A row of taps for each feature.
  void add_convolution(const Parts& parts, int64_t taps);
  void add_norm(const NormSpec& norm, int64_t size, Site site = Site::kOther);
  // A vector whose name has no ending. It does not decay.
  void add_vector(const std::string& tensor, int64_t size, Split split, float initial_value, Site site = Site::kOther);
  // The same, of one element that never trains.
  void add_buffer(const std::string& tensor, float initial_value);
  void add_gain(const GainSpec& gain, Site site = Site::kOther);
  // Such vectors side by side, whole on every rank. Files have each as a matrix of one row.
  void add_row(const Parts& parts, Site site);
  // [count, size], which the module has as one row.
  void add_random_features(const std::string& tensor, int64_t count, int64_t size);
  // The embedding or the head, with its token rows or, as PEFT allows only one of the two, its adapter.
  void add_table(const std::string& module, bool is_adapted);
  // The `index`-th of `count` equal runs of columns of a table that is only looked up.
  void add_table_slice(const std::string& module, int64_t rows, int64_t cols, int64_t index, int64_t count);
  // As wide as the residual stream, whole on every rank, and never adapted.
  void add_matrix(const Parts& parts, Site site);
  void add_bias(const Parts& parts, Split split, Site site);

  // For all that has been added so far; see Parameter::is_fp32.
  void keep_in_fp32();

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
    const char* ending = nullptr;  // of their names, if it is not `ending_of` their kind
    int64_t experts = 0;
  };

  // The index of the module of that name, which is added if it is new.
  size_t module_named(const std::string& name);
  std::vector<Parameter>& add(size_t module, const Parts& parts, const Form& form);
  std::vector<Parameter>& add(const Parts& parts, const Form& form) {
    return add(module_named(parts[0].module), parts, form);
  }
  void add_projection(const Parts& parts, Split split, int64_t inputs, bool with_bias, Site site);
  // Gives the stack that was added last the model's quantisation.
  void quantize();
  Layer::Part part_of(const Stack& stack) const;
  void add_adapters(const Parts& parts, Split split, int64_t inputs);
  int64_t adapter_rank(const ExpertStack& stack) const;
  bool targets_experts(const std::string& module) const;
  bool is_targeted(const std::string& module) const;
  bool gets_adapter(const std::string& module) const;
  bool trains(const Parameter& parameter) const;
  int64_t fan_in(size_t module) const;
  void place(Stack& stack, Layer::Part part, int number, Unit& unit);

  const Architecture& architecture_;
  int degree_;
  int expert_ranks_;
  Layer layer_;
  std::vector<Stack> stacks_;
};

}  // namespace trireme
