#pragma once

#include <cstdint>

#include "model/architecture.h"
#include "model/objective_settings.h"
#include "model/pass_settings.h"
#include "optim/optimizer.h"
#include "parallel/layout.h"
#include "parallel/memory.h"

namespace trireme {

// Bounds on the batches that a step will be given. They size its buffers.
struct BatchLimits {
  int64_t samples = 1;
  int64_t longest_sample = 1;
};

// Bounds on what one data-parallel rank generates at a time. They size its cache.
struct DecodingLimits {
  int64_t texts = 0;    // 0 for a step that generates nothing
  int64_t prompts = 1;  // among those texts
  int64_t prompt_tokens = 1;
  int64_t new_tokens = 1;
};

// How much of the output head is computed at a time.
struct HeadChunk {
  int64_t logit_bytes = int64_t{128} << 20;  // bounds the rows
  int64_t ids = 2048;                        // per matmul, so that a CPU finds the logits in its cache
};

// All that decides what a step computes and how much memory it takes, with no `auto` left.
struct StepSettings {
  Architecture architecture;
  Layout layout;
  StateDTypes dtypes;
  Recompute recompute = Recompute::kNone;
  int64_t microbatch_tokens = 0;
  HeadChunk head;
  AttentionBackend attention = AttentionBackend::kOwn;
  int64_t stripe_tokens = 0;  // for these two, see PassSettings
  int64_t shared_rank = 0;
  BatchLimits batch;
  bool trains = true;
  int64_t loss_group = 0;  // see TargetWeights; 0 if all targets count the same
  ObjectiveSettings objective;
  DecodingLimits decoding;
  OptimizerSettings optimizer;
  uint64_t seed = 0;

  // How many the optimizer keeps of each parameter that trains.
  int moments() const { return !trains ? 0 : (optimizer.keeps_variance() ? 2 : 1); }
  // A microbatch's tokens are a multiple of this: of the tensor degree, and coarse enough that few shapes occur.
  int64_t token_multiple() const;
  PassSettings pass() const;
};

}  // namespace trireme
