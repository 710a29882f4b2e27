#pragma once

#include <memory>

#include "model/layer_pass.h"

namespace trireme {

// An embedding may keep references to these, though not to the context itself.
struct EmbeddingContext {
  Arena& arena;
  Buffers& buffers;
  const Architecture& architecture;
  const ParameterTable& table;
  Weights& weights;
  TensorParallel& parallel;
  const CarryLayout& carry;
  const PassSettings& settings;
};

// From tokens to the first block's input. It opens the table's first two layers itself.
class Embedding {
 public:
  Embedding() = default;
  Embedding(const Embedding&) = delete;
  Embedding& operator=(const Embedding&) = delete;
  virtual ~Embedding() = default;

  // `stream` is [L, W] fp32. The backward pass uses up `d_stream`.
  virtual void forward(const Tokens& tokens, const Tensor& stream, const Tensor& carry) = 0;
  virtual void backward(const Tokens& tokens, const Tensor& stream, StreamGradient& d_stream,
                        const Tensor& d_carry) = 0;
};

// Of the architecture's kind.
std::unique_ptr<Embedding> make_embedding(const EmbeddingContext& context);

}  // namespace trireme
