#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "data/chat/chat_format.h"
#include "data/encoding/encoding_settings.h"
#include "data/read_report.h"
#include "data/sample.h"
#include "job/classes.h"
#include "job/job.h"
#include "job/model_description.h"
#include "job/model_origin.h"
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

// What reading one of the job's sets came to.
struct SetSummary {
  std::string key;  // "data.train", "data.eval.gsm8k"
  int64_t samples = 0;
  int64_t tokens = 0;
  int64_t truncated = 0;
  ReadReport report;
  fs::path cache_file;
  bool reused = false;

  // As status.json lists it, with all that was left out.
  nlohmann::ordered_json json() const;
};

class JobSamples;

// The files that a job names. The config is read at once, and the rest is fetched and checked when first asked for.
class Inputs {
 public:
  using Use = ModelUse;

  Inputs(const Job& job, const OnDownload& on_download, Use use = Use::kRun);
  ~Inputs();

  const ModelConfig& config() const { return config_; }
  // Its `lora.tokens` may change when the training samples are read.
  const Architecture& architecture() const { return config_.architecture; }
  const Classes& classes() const { return classes_; }
  ObjectiveSettings objective() const;
  // Before the job's changes: config.json, or model.config if that stands in for it.
  const Json& source_config() const { return source_config_; }
  // For messages; with no source, only the name.
  fs::path config_file() const { return model_ ? model_->config_file() : "config.json"; }
  std::optional<fs::path> generation_config_file();

  // These three are explained in SampleLengths. The first two go by the sets that have been read.
  int64_t max_length() const;
  int64_t longest_whole_row() const;
  int64_t assumed_length() const;

  // `precision` is that in which they will be held.
  std::unique_ptr<WeightSource> weights(DType precision = DType::kF32);
  // Both are null if the job has no source.
  ModelOrigin* origin() { return model_ ? &*model_ : nullptr; }
  BaseHasher* base_hasher() { return model_ ? &model_->hasher() : nullptr; }

  // These five may be called from any thread.
  const TokenizerSource& tokenizer_source();
  const Tokenizer& tokenizer();
  // The job's chat template, or else the model's; with none, the second gives null.
  const std::optional<ChatSource>& chat_source();
  const ChatFormat* chat_format();
  // The EOS ids that the model's configs list.
  std::vector<int32_t> stop_ids();

  // data.chat_date, or the day on which the job was opened.
  ChatDate chat_date() const { return chat_date_; }

  // These read the sets, from the token cache if it has them, and log their counts. A set without any target is an
  // InputError.
  SampleSet train_samples();
  // Empty if the job has nothing to evaluate on.
  std::vector<NamedSamples> eval_sets();

  // The rows of data.eval as prompts alone, for `generate`, each of which keeps its Prompt. `settings` has what those
  // of a chat are written with.
  SampleSet prompts(const EncodingSettings& settings);

  // What the model asks of rows, for a command that reads them itself.
  EncodingSettings encoding_settings();

  // Of the sets that have been read.
  uint32_t train_traits() const;  // of ChatTrait
  const std::vector<SetSummary>& summaries() const;
  // Null if they are all ids.
  const Tokenizer* tokenizer_if_used();

  // From now on, a token cache that cannot be written to is an error.
  void require_cache();

 private:
  // Where the tokenizer's files are, if it has any. Nothing if there is no place to look.
  std::optional<fs::path> tokenizer_folder();

  const Job& job_;
  Use use_;
  std::optional<ModelOrigin> model_;
  Json source_config_;
  std::optional<ModelSource> own_tokenizer_source_;
  std::recursive_mutex mutex_;
  std::optional<TokenizerSource> tokenizer_source_;
  std::optional<Tokenizer> tokenizer_;
  bool looked_for_chat_ = false;
  std::optional<ChatSource> chat_source_;
  std::optional<ChatFormat> chat_format_;
  ChatDate chat_date_;
  Classes classes_;
  ModelConfig config_;  // may need the tokenizer
  std::unique_ptr<JobSamples> samples_;
};

}  // namespace trireme
