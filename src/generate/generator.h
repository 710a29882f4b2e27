#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "generate/loaded_model.h"
#include "generate/replies.h"

namespace trireme {

struct GenerationRequest {
  // kAuto uses the chat template if there is one, unless the model was trained here on samples that did not.
  enum class Form { kAuto, kRaw, kChat };

  Job job;  // of which `model`, `data`, train.precision and eval.score count; data.eval has the rows to answer
  Form form = Form::kAuto;
  std::string system;
  std::string tools;  // a JSON list of schemas, or empty
  int64_t max_tokens = 128;
  int64_t samples = 1;  // of each row
  Sampling sampling;
  uint64_t seed = 0;
};

// Samples text from a model: a continuation of each prompt, the assistant's next turn in one conversation, or replies
// to the rows of a file.
class Generator {
 public:
  using OnText = std::function<void(std::string_view)>;
  struct Answered {
    const Prompt& prompt;
    const Reply& reply;
    std::optional<double> score;
  };

  // `request.job` is the one that `inputs` has; its data.pair_format is settled here.
  Generator(GenerationRequest& request, Inputs& inputs, Device& device, LoadedModel::OpenWeights open_weights);

  bool uses_template() const { return format_ != nullptr; }

  // The prompt is tokenised as in training. `on_text` gets whole characters as they come. A prompt that will not do is
  // an InputError at `place`, and leaves the conversation as it was.
  Reply respond(const std::string& prompt, std::string_view place, const OnText& on_text);
  void forget_conversation() { history_.clear(); }

  // All ranks call it, each with a copy of the model. Rank 0 is given the replies in the order of the rows.
  // Returns the seconds that they took, without reading the rows and loading the model.
  double answer_rows(const Ranks& ranks, const std::function<void(const Answered&)>& on_reply,
                     const std::function<void(double share_done)>& on_progress);

 private:
  struct Exchange {
    std::string prompt;
    std::string reply;
  };

  void choose_format();
  Replier::Options options() const;
  std::vector<int32_t> encode(const std::string& prompt, std::span<const Exchange> history);
  std::vector<int32_t> prompt_ids(const std::string& prompt);

  GenerationRequest& request_;
  Inputs& inputs_;
  LoadedModel model_;
  std::optional<Replier> replier_;
  const ChatFormat* format_ = nullptr;
  bool thinks_ = true;
  int64_t responses_ = 0;
  std::vector<Exchange> history_;
};

}  // namespace trireme
