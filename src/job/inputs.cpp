#include "job/inputs.h"

#include "base/log.h"
#include "base/wording.h"
#include "data/reader.h"
#include "data/sources.h"

namespace trireme {
namespace {

int64_t resolve_max_length(const Job& job, const Architecture& architecture) {
  constexpr int64_t kDefault = 2048;
  const int64_t allowed = architecture.rope.max_positions;
  if (job.data.max_length > allowed) {
    throw InputError(
        job.place_of("data.max_length"),
        fmt::format("{} is more than the {} positions that the model allows", *job.data.max_length, allowed),
        fmt::format("set it to {} or less", allowed));
  }
  return job.data.max_length.value_or(std::min(kDefault, allowed));
}

}  // namespace

Inputs::Inputs(const Job& job, const OnDownload& on_download)
    : job_(job),
      model_(job.model.source, on_download),
      config_file_(model_.require("config.json")),
      config_(read_model_config(config_file_)),
      max_length_(resolve_max_length(job, config_.architecture)) {
  std::error_code ignored;
  if (!job.model.tokenizer.empty() && !fs::is_regular_file(job.model.tokenizer, ignored))
    own_tokenizer_source_.emplace(job.model.tokenizer, on_download);
}

std::unique_ptr<WeightSource> Inputs::weights() {
  if (job_.model.pretrained) return pretrained_weights(architecture(), model_.fetch_weights());
  return random_weights(architecture(), job_.train.seed, config_.dtype);
}

fs::path Inputs::tokenizer_folder() {
  if (!own_tokenizer_source_ && !job_.model.tokenizer.empty()) return job_.model.tokenizer;
  return (own_tokenizer_source_ ? *own_tokenizer_source_ : model_).fetch(tokenizer_file_names());
}

const TokenizerSource& Inputs::tokenizer_source() {
  const std::scoped_lock lock(tokenizer_mutex_);
  if (tokenizer_source_) return *tokenizer_source_;
  TokenizerSource source = TokenizerSource::read(tokenizer_folder());
  // A model may come without a tokenizer, but one that the job names must exist. Loading says what is missing.
  if (!job_.model.tokenizer.empty() && !source.has_vocabulary()) Tokenizer::load(source);
  return tokenizer_source_.emplace(std::move(source));
}

const Tokenizer& Inputs::tokenizer() {
  const std::scoped_lock lock(tokenizer_mutex_);
  if (tokenizer_) return *tokenizer_;
  const TokenizerSource& source = tokenizer_source();
  try {
    return tokenizer_.emplace(Tokenizer::load(source));
  } catch (const InputError& error) {
    if (source.has_vocabulary()) throw;
    throw MissingTokenizer(error);
  }
}

std::vector<NamedSamples> Inputs::eval_sets() {
  const DataSection& data = job_.data;
  if (data.eval.empty()) return {};
  if (data.eval_sets.empty()) return {{"", read_set(data.eval, "data.eval")}};
  std::vector<NamedSamples> sets;
  std::span<const fs::path> rest = data.eval;
  for (const DataSet& set : data.eval_sets) {
    sets.push_back({set.name, read_set(rest.first(set.sources), "data.eval." + set.name)});
    rest = rest.subspan(set.sources);
  }
  return sets;
}

SampleSet Inputs::read_set(std::span<const fs::path> sources, std::string_view key) {
  const std::string place = job_.place_of(key);
  const std::vector<fs::path> files = find_data_files(sources, place);
  SampleSet samples =
      read_samples(files, job_.data.columns,
                   {.vocabulary = architecture().vocabulary,
                    .max_length = max_length_,
                    .tokenizer = [this]() -> const Tokenizer& { return tokenizer(); },
                    .model_eos = config_.eos_ids.empty() ? std::nullopt : std::optional(config_.eos_ids.front())});
  if (samples.size() == 0)
    throw InputError(place, files.front().string() + " has no rows", "name a file with samples in it");
  if (samples.targets() == 0) {
    throw InputError(place,
                     fmt::format("no sample in {} has a target; {} of {} were truncated at data.max_length, {}",
                                 files.front().string(), samples.truncated(), samples.size(), max_length_),
                     samples.truncated() > 0 ? "raise data.max_length, so that responses are not cut off"
                                             : "give samples two tokens or more, and labels that are not all -100");
  }

  log::info("{}: {}, {}, {}; the longest has {}; {} truncated", key, count_of(samples.size(), "sample"),
            count_of(samples.tokens(), "token"), count_of(samples.targets(), "target"), format_count(samples.longest()),
            format_count(samples.truncated()));
  if (samples.without_targets() > 0) {
    log::warning("{}: {} with no target, from which nothing is learned{}", key,
                 count_of(samples.without_targets(), "sample"),
                 samples.truncated() > 0 ? "; a larger data.max_length would keep their responses" : "");
  }
  return samples;
}

}  // namespace trireme
