#include "job/inputs.h"

#include <fmt/format.h>

#include "base/json.h"
#include "job/data_samples.h"
#include "job/model_description.h"

namespace trireme {
namespace {

int64_t resolve_max_length(const Job& job, const Architecture& architecture) {
  constexpr int64_t kDefault = 2048;
  const int64_t allowed = architecture.max_positions;
  if (job.data.max_length > allowed) {
    throw InputError(
        job.place_of("data.max_length"),
        fmt::format("{} is more than the {} positions that the model allows", *job.data.max_length, allowed),
        fmt::format("set it to {} or less", allowed));
  }
  return job.data.max_length.value_or(std::min(kDefault, allowed));
}

// Nothing for the model's own tokenizer, and for one that is a single file.
std::optional<ModelSource> source_of_tokenizer(const Job& job, const OnDownload& on_download) {
  std::error_code ignored;
  if (job.model.tokenizer.empty() || fs::is_regular_file(job.model.tokenizer, ignored)) return std::nullopt;
  return ModelSource(job.model.tokenizer, on_download);
}

}  // namespace

Inputs::Inputs(const Job& job, const OnDownload& on_download)
    : job_(job),
      model_(job.model.source, on_download),
      own_tokenizer_source_(source_of_tokenizer(job, on_download)),
      chat_date_(job.data.chat_date.value_or(local_date())),

      config_(describe_model(
          job, config_file(), [this]() -> const Tokenizer& { return tokenizer(); }, model_.base_name())),
      max_length_(resolve_max_length(job, config_.architecture)),
      samples_(std::make_unique<JobSamples>(job, *this, on_download)) {}

Inputs::~Inputs() = default;

std::unique_ptr<WeightSource> Inputs::weights() {
  if (job_.model.pretrained) return model_.weights(architecture(), job_.train.seed);
  return random_weights(architecture(), job_.train.seed, config_.dtype);
}

fs::path Inputs::tokenizer_folder() {
  if (!own_tokenizer_source_ && !job_.model.tokenizer.empty()) return job_.model.tokenizer;
  return own_tokenizer_source_ ? own_tokenizer_source_->fetch(tokenizer_file_names())
                               : model_.fetch(tokenizer_file_names());
}

const TokenizerSource& Inputs::tokenizer_source() {
  const std::scoped_lock lock(mutex_);
  if (tokenizer_source_) return *tokenizer_source_;
  TokenizerSource source = TokenizerSource::read(tokenizer_folder());
  source.added_tokens = job_.model.added_tokens;
  // A model may come without a tokenizer, but one that the job names must exist. Loading says what is missing.
  if (!job_.model.tokenizer.empty() && !source.has_vocabulary()) Tokenizer::load(source);
  return tokenizer_source_.emplace(std::move(source));
}

const Tokenizer& Inputs::tokenizer() {
  const std::scoped_lock lock(mutex_);
  if (tokenizer_) return *tokenizer_;
  const TokenizerSource& source = tokenizer_source();
  try {
    return tokenizer_.emplace(Tokenizer::load(source));
  } catch (const InputError& error) {
    if (source.has_vocabulary()) throw;
    throw MissingTokenizer(error);
  }
}

const std::optional<ChatSource>& Inputs::chat_source() {
  const std::scoped_lock lock(mutex_);
  if (looked_for_chat_) return chat_source_;
  const fs::path& own = job_.data.chat_template;
  chat_source_ = own.empty() ? ChatSource::find(tokenizer_source()) : ChatSource::read(own);
  looked_for_chat_ = true;
  return chat_source_;
}

const ChatFormat* Inputs::chat_format() {
  const std::scoped_lock lock(mutex_);
  if (const std::optional<ChatSource>& source = chat_source(); source && !chat_format_)
    chat_format_.emplace(*source, tokenizer(), stop_ids(), chat_date_);
  return chat_format_ ? &*chat_format_ : nullptr;
}

std::vector<int32_t> Inputs::stop_ids() {
  const std::scoped_lock lock(mutex_);
  std::vector<int32_t> ids = config_.eos_ids;
  if (const auto path = generation_config_file()) {
    const std::vector<int32_t> more = read_eos_ids(Json::read(*path, "correct the file or remove it"));
    ids.insert(ids.end(), more.begin(), more.end());
  }
  return ids;
}

SampleSet Inputs::train_samples() { return samples_->train(); }
std::vector<NamedSamples> Inputs::eval_sets() { return samples_->eval(); }
uint32_t Inputs::train_traits() const { return samples_->train_traits(); }
const std::vector<SetSummary>& Inputs::summaries() const { return samples_->summaries(); }
void Inputs::require_cache() { samples_->require_cache(); }

const Tokenizer* Inputs::tokenizer_if_used() {
  return tokenizer_ || samples_->used_tokenizer() ? &tokenizer() : nullptr;
}

}  // namespace trireme
