#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace trireme::tokenization {

// When a run of byte-fallback tokens becomes text.
enum class ByteRuns {
  kWhole,        // at its end, so that one bad byte spoils all of it, as in `tokenizers`
  kByCharacter,  // as each character completes; the same for valid text
};

// One step of one decoding. It may hold text back, and emits only whole characters.
class DecodeStep {
 public:
  using Tokens = std::vector<std::string>;

  virtual ~DecodeStep() = default;
  virtual void push(std::string_view token, Tokens& emitted) = 0;
  virtual void finish(Tokens& /*emitted*/) {}
};

// How tokens turn back into text.
class Decoder {
 public:
  using StepFactory = std::function<std::unique_ptr<DecodeStep>(ByteRuns)>;

  explicit Decoder(const Json& json);

  const std::vector<StepFactory>& steps() const { return steps_; }

 private:
  std::vector<StepFactory> steps_;
};

// One text on its way through a Decoder. Both methods append what is ready to `text`.
class Decoding {
 public:
  Decoding(const Decoder& decoder, ByteRuns byte_runs);

  void push(std::string_view token, std::string& text);
  void finish(std::string& text);

 private:
  void run_steps(bool is_last, std::string& text);

  std::vector<std::unique_ptr<DecodeStep>> steps_;
  DecodeStep::Tokens tokens_;
  DecodeStep::Tokens emitted_;
};

}  // namespace trireme::tokenization
