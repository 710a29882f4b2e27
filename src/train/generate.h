#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "job/job.h"
#include "step/sampler.h"
#include "store/progress.h"

namespace trireme {

struct GenerationRequest {
  Job job;  // of which `model` and train.precision count
  std::string prompt;
  int64_t max_tokens = 128;
  SamplingSettings sampling;
};

struct Generation {
  std::string text;
  std::vector<int32_t> ids;  // without the EOS
  bool ended_by_eos = false;
};

// Continues the prompt, which is tokenised as in training. `on_text` gets whole characters as they come.
Generation generate(const GenerationRequest& request, const OnDownload& on_download,
                    const std::function<void(std::string_view)>& on_text);

}  // namespace trireme
