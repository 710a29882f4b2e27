#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/random.h"
#include "model/stage.h"
#include "parallel/placement.h"
#include "step/settings.h"

namespace trireme {

struct Sampling {
  double temperature = 1;  // 0 always takes the likeliest token
  double top_p = 1;        // draws from the fewest likeliest tokens that together reach this probability
};

// Continues many texts at once, from one cache. A pass takes the next token of every text that is under way, and fills
// up with prompts. A text that ends makes room for the next, and texts with one prompt share its part of the cache.
class Decoder {
 public:
  struct Request {
    std::span<const int32_t> prompt;
    int64_t max_tokens;
    RandomStream noise;  // with a token's number it decides the draw, whatever else is being generated
  };
  // Gets a request's next token. Returns the token to go on with, or nothing to end the text.
  using OnToken = std::function<std::optional<int32_t>(size_t request, int32_t id)>;

  Decoder(Arena& arena, const Architecture& architecture, const Placement& placement, Weights& weights, DType dtype,
          const DecodingLimits& limits);

  void prepare() const { stage_.upload_constants(); }
  const DecodingLimits& limits() const { return limits_; }
  const Placement& placement() const { return placement_; }

  // All ranks call it. Those of one data-parallel rank give the same requests, and get the same tokens. With
  // `reuses_prompts`, the weights are as in the last call, and what a prompt shares with one of that is not run again.
  // Logits that are not all finite are a RunError.
  void generate(std::span<const Request> requests, const Sampling& sampling, const OnToken& on_token,
                bool reuses_prompts = false);
  // For `on_token`, on the last stage: [texts under way, V], in the order of its calls.
  const Tensor& logits() const { return logits_; }

 private:
  // The part of the cache for all but the last token of a prompt.
  struct Prefix {
    std::vector<int32_t> ids;
    int64_t done = 0;
    int64_t users = 0;
    int32_t first_position = 0;  // see Rope::short_context
  };

  struct Text {
    size_t request = 0;
    std::vector<int32_t> ids;  // with the prompt
    int64_t prefix = -1;       // -1 for a slot that is free
  };

  // What one pass uploads.
  struct Pass {
    std::vector<int32_t> ids;
    std::vector<int32_t> positions;
    std::vector<int32_t> sample_starts;
    std::vector<int32_t> runs;
    std::vector<int32_t> keys;
    std::vector<Continuation> continuations;

    void add(std::span<const int32_t> tokens, int32_t first_position, Continuation text);
  };

  int32_t first_position_for(int64_t length) const;
  bool admit(Text& slot, const Text& text);
  Pass plan_pass(std::span<const Request> requests);
  int64_t rows_for(int64_t tokens) const;
  // Returns the drawn tokens, or nothing once no rank has any work left.
  std::optional<std::vector<int32_t>> run(Pass& pass, const Sampling& sampling);
  void run_blocks();
  Tensor whole_logits(const Tensor& own);
  void take_token(Text& text, int32_t id, const Request& request, const OnToken& on_token);

  Device& device_;
  const Architecture& architecture_;
  const Placement& placement_;
  DecodingLimits limits_;
  int64_t short_context_;  // 0 if no text can be longer
  int64_t prefix_rows_;
  PassSettings pass_;
  Stage stage_;
  SavedActivations saved_;
  Tensor keys_;
  Tensor drawn_;
  Tensor gathered_;  // under tensor parallelism, the ranks' logits one after another, and then side by side
  Tensor joined_;
  Tensor logits_;
  std::vector<Prefix> prefixes_;
  std::vector<Text> texts_;
  std::deque<Text> waiting_;
};

}  // namespace trireme
