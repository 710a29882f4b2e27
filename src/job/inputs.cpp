#include "job/inputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/log.h"
#include "job/data_files.h"
#include "job/data_samples.h"
#include "job/trainable_tokens.h"
#include "job/vocabulary_table.h"
#include "store/remote_files.h"
#include "text/pinned_eos.h"

namespace trireme {
namespace {

// A Hub name or a URL never is.
bool is_absent_path(const fs::path& name) {
  std::error_code ignored;
  return name.is_absolute() && !fs::exists(name, ignored);
}

// A plan should not start a download of any size.
bool has_local_data(const Job& job) {
  const auto is_elsewhere = [](const fs::path& source) { return is_remote(source.native()); };
  return job.objective.settings().has_classifier() && std::ranges::none_of(job.data.train, is_elsewhere) &&
         has_training_files(job);
}

std::optional<ModelOrigin> origin_of_model(const Job& job, const OnDownload& on_download, Inputs::Use use) {
  const std::string& source = job.model.source;
  if (source.empty() && (job.model.pretrained || !has_whole_config(job))) {
    throw InputError(job.file, "model.source is not set",
                     "add it; or for a new model, set model.init to random and give model.config a model_type");
  }
  if (source.empty()) return std::nullopt;
  std::error_code ignored;
  const bool is_no_folder = is_absent_path(source) || fs::is_regular_file(source, ignored);
  if (use != Inputs::Use::kPlan || !has_whole_config(job) || !is_no_folder)
    return ModelOrigin(source, job.model.verify_base, on_download);
  log::info("there is no folder {}, so the plan is for the model that the job describes", source);
  return std::nullopt;
}

// Nothing for the model's own tokenizer, for one that is a single file, and for one that a plan does without.
std::optional<ModelSource> source_of_tokenizer(const Job& job, const OnDownload& on_download, Inputs::Use use) {
  if (use == Inputs::Use::kPlan && is_absent_path(job.model.tokenizer)) return std::nullopt;
  std::error_code ignored;
  if (job.model.tokenizer.empty() || fs::is_regular_file(job.model.tokenizer, ignored)) return std::nullopt;
  return ModelSource(job.model.tokenizer, on_download);
}

}  // namespace

JsonValue SetSummary::json() const {
  const JsonValue left_out = {{"bad_rows", report.skipped},
                              {"long_rows", report.dropped},
                              {"rows_labelled_false", report.undesirable},
                              {"rows_by_template", report.left_out},
                              {"empty_rows", report.empty},
                              {"unjoined_tokens", report.left_over},
                              {"by_chat_template", report.template_drops},
                              {"fields", report.unread}};
  return {{"key", key},       {"rows", report.rows},    {"samples", samples},
          {"tokens", tokens}, {"truncated", truncated}, {"left_out", left_out}};
}

Inputs::Inputs(const Job& job, const OnDownload& on_download, Use use)
    : job_(job),
      use_(use),
      model_(origin_of_model(job, on_download, use)),
      source_config_(read_source_config(job, model_ ? std::optional(model_->config_file()) : std::nullopt)),
      own_tokenizer_source_(source_of_tokenizer(job, on_download, use)),
      chat_date_(job.data.chat_date.value_or(local_date())),
      classes_(choose_classes(job, source_config_, on_download, use != Use::kPlan || has_local_data(job))),
      config_(describe_model(
          job, source_config_, classes_, [this]() -> const Tokenizer& { return tokenizer(); }, origin(), use)),
      samples_(std::make_unique<JobSamples>(job, *this, on_download)) {
  choose_trainable_tokens(job, *this, config_.architecture);
}

Inputs::~Inputs() = default;

ObjectiveSettings Inputs::objective() const {
  using enum op::ClassLoss::Form;
  ObjectiveSettings settings = job_.objective.settings();
  settings.class_form = std::array{kSingleLabel, kMultiLabel, kRegression}[static_cast<size_t>(classes_.labels.form())];
  return settings;
}

std::optional<fs::path> Inputs::generation_config_file() {
  return model_ ? model_->find("generation_config.json") : std::nullopt;
}

int64_t Inputs::max_length() const { return samples_->lengths().resolved(); }
int64_t Inputs::longest_whole_row() const { return samples_->lengths().longest_whole_row(); }
int64_t Inputs::assumed_length() const { return samples_->lengths().assumed(); }

std::unique_ptr<WeightSource> Inputs::weights(DType precision) {
  if (!job_.model.pretrained) {
    std::unique_ptr<WeightSource> random = random_weights(architecture(), job_.train.seed, config_.dtype);
    return architecture().quantization ? nf4_weights(architecture(), std::move(random)) : std::move(random);
  }
  expect(model_.has_value(), "a plan reads no weights");
  return model_->weights(architecture(), job_.train.seed, precision);
}

std::optional<fs::path> Inputs::tokenizer_folder() {
  try {
    if (own_tokenizer_source_) return own_tokenizer_source_->fetch(tokenizer_file_names());
  } catch (const Error& error) {
    if (use_ != Use::kPlan) throw;
    log::info("the plan goes without the tokenizer: {}", error.what());
    return std::nullopt;
  }
  if (use_ == Use::kPlan && is_absent_path(job_.model.tokenizer)) return std::nullopt;
  if (!job_.model.tokenizer.empty()) return job_.model.tokenizer;
  return model_ ? std::optional(model_->fetch(tokenizer_file_names())) : std::nullopt;
}

const TokenizerSource& Inputs::tokenizer_source() {
  const std::scoped_lock lock(mutex_);
  if (tokenizer_source_) return *tokenizer_source_;
  const std::optional<fs::path> folder = tokenizer_folder();
  if (!folder) return tokenizer_source_.emplace(TokenizerSource());
  TokenizerSource source = read_tokenizer_or_table(*folder);
  source.added_tokens = job_.model.added_tokens;
  source.pad_token = job_.model.pad_token;
  // A model may come without a tokenizer, but one that the job names must exist. Loading says what is missing.
  if (!job_.model.tokenizer.empty() && !source.has_vocabulary()) Tokenizer::load(source);
  return tokenizer_source_.emplace(std::move(source));
}

const Tokenizer& Inputs::tokenizer() {
  const std::scoped_lock lock(mutex_);
  if (tokenizer_) return *tokenizer_;
  const TokenizerSource& source = tokenizer_source();
  if (source.path.empty()) {
    throw MissingTokenizer(InputError(job_.place_of("model.tokenizer"), "the job needs a tokenizer, and none is here",
                                      "set it to a folder, a file or a Hub name"));
  }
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
  const DataSection& data = job_.data;
  if (data.chat_template.empty() && tokenizer_source().find("chat_template.jinja") != nullptr) {
    // It is read from beside that file, to which a remote one must be brought.
    if (own_tokenizer_source_) own_tokenizer_source_->find(ChatSource::kToolTemplateFile);
    if (job_.model.tokenizer.empty()) model_->find(ChatSource::kToolTemplateFile);
  }
  chat_source_ = ChatSource::choose(data.chat_template, tokenizer_source(), data.chat_fallback, data.chat_prelude);
  // The job that trained a model, used on its export, means the template as it was then.
  const std::string* const exported = tokenizer_source().find("tokenizer_config.json");
  if (chat_source_ && exported != nullptr && exported->find("set eos_token") != std::string::npos) {
    const std::optional<ChatSource> own = ChatSource::find(tokenizer_source());
    if (own && is_pinned_copy(*own, *chat_source_)) chat_source_ = own;
  }
  if (!data.since(2) && chat_source_ && chat_source_->for_tools &&
      chat_source_->for_tools->place.ends_with(ChatSource::kToolTemplateFile))
    chat_source_->for_tools.reset();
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

SampleSet Inputs::train_samples() {
  SampleSet samples = samples_->train();
  choose_trainable_tokens(job_, *this, config_.architecture);
  return samples;
}

std::vector<NamedSamples> Inputs::eval_sets() { return samples_->eval(); }
SampleSet Inputs::prompts(const EncodingSettings& settings) { return samples_->prompts(settings); }
EncodingSettings Inputs::encoding_settings() { return samples_->encoding_settings(/*evaluates=*/true); }
uint32_t Inputs::train_traits() const { return samples_->train_traits(); }
const std::vector<SetSummary>& Inputs::summaries() const { return samples_->summaries(); }
void Inputs::require_cache() { samples_->require_cache(); }

const Tokenizer* Inputs::tokenizer_if_used() {
  return tokenizer_ || samples_->used_tokenizer() ? &tokenizer() : nullptr;
}

}  // namespace trireme
