#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "job/job.h"
#include "step/sampler.h"
#include "store/progress.h"

namespace trireme {

class ChatFormat;
class Inputs;
class LoadedModel;

struct GenerationRequest {
  // kAuto uses the chat template if there is one, unless the model was trained here on samples that did not.
  enum class Form { kAuto, kRaw, kChat };

  Job job;  // of which `model`, data.chat_template and train.precision count
  Form form = Form::kAuto;
  std::string system;
  int64_t max_tokens = 128;
  SamplingSettings sampling;
};

struct Generation {
  std::string text;
  std::vector<int32_t> ids;  // without the EOS
  bool ended_by_eos = false;
};

// Samples text from a model: a continuation of each prompt, or the assistant's next turn in one conversation.
class Generator {
 public:
  using OnText = std::function<void(std::string_view)>;

  Generator(GenerationRequest request, const OnDownload& on_download);
  ~Generator();

  bool uses_template() const { return format_ != nullptr; }

  // The prompt is tokenised as in training. `on_text` gets whole characters as they come. A prompt that will not do is
  // an InputError at `place`, and leaves the conversation as it was.
  Generation respond(const std::string& prompt, std::string_view place, const OnText& on_text);
  void forget_conversation() { history_.clear(); }

 private:
  struct Exchange {
    std::string prompt;
    std::string reply;
  };

  std::vector<int32_t> encode(const std::string& prompt, std::span<const Exchange> history);
  std::vector<int32_t> prompt_ids(const std::string& prompt);
  Generation sample(std::vector<int32_t> ids, const OnText& on_text);

  GenerationRequest request_;
  std::unique_ptr<Inputs> inputs_;
  std::unique_ptr<LoadedModel> model_;
  Sampler sampler_;
  const ChatFormat* format_ = nullptr;
  bool thinks_ = true;
  std::vector<int32_t> stop_ids_;
  std::vector<Exchange> history_;
};

}  // namespace trireme
