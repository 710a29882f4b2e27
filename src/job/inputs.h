#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "data/sample.h"
#include "job/job.h"
#include "model/config.h"
#include "model/weight_source.h"
#include "store/model_source.h"
#include "text/tokenizer.h"

namespace trireme {

// Rows of text need a tokenizer, and the model has none.
struct MissingTokenizer : InputError {
  explicit MissingTokenizer(const InputError& error) : InputError(error) {}
};

struct NamedSamples {
  std::string name;  // empty if the job gives none
  SampleSet samples;
};

// The files that a job names. The config is read at once, and the rest is fetched and checked when first asked for.
class Inputs {
 public:
  Inputs(const Job& job, const OnDownload& on_download);

  const ModelConfig& config() const { return config_; }
  const Architecture& architecture() const { return config_.architecture; }
  const fs::path& config_file() const { return config_file_; }
  std::optional<fs::path> generation_config_file() { return model_.find("generation_config.json"); }

  // data.max_length, or for `auto` 2048 or as much as the model allows.
  int64_t max_length() const { return max_length_; }

  std::unique_ptr<WeightSource> weights();
  // Where the tokenizer's files are, if it has any.
  fs::path tokenizer_folder();
  const TokenizerSource& tokenizer_source();
  const Tokenizer& tokenizer();
  const Tokenizer* tokenizer_if_used() const { return tokenizer_ ? &*tokenizer_ : nullptr; }

  // Reads data.train or data.eval, and logs its counts. A set without any target is an InputError.
  SampleSet train_samples() { return read_set(job_.data.train, "data.train"); }
  bool has_eval() const { return !job_.data.eval.empty() || job_.data.held_out > 0; }
  // Empty if the job has nothing to evaluate on.
  std::vector<NamedSamples> eval_sets();
  SampleSet eval_samples() { return eval_sets().front().samples; }

 private:
  SampleSet read_set(std::span<const fs::path> sources, std::string_view key);

  const Job& job_;
  ModelSource model_;
  fs::path config_file_;
  ModelConfig config_;
  int64_t max_length_;
  std::optional<ModelSource> own_tokenizer_source_;
  std::recursive_mutex tokenizer_mutex_;
  std::optional<TokenizerSource> tokenizer_source_;
  std::optional<Tokenizer> tokenizer_;
};

}  // namespace trireme
