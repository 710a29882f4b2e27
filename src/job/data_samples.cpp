#include "job/data_samples.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <tuple>

#include "base/hash.h"
#include "base/log.h"
#include "base/wording.h"
#include "data/masking.h"
#include "job/data_files.h"
#include "job/data_messages.h"
#include "job/keys.h"
#include "store/cache_folder.h"

namespace trireme {
namespace {

// The same for every seed, so that runs can be compared.
constexpr uint64_t kEvaluationMaskSeed = 0;

void check_masking_keys(const Job& job, const Architecture& architecture) {
  const DataSection& data = job.data;
  const auto check = [&](const char* key, bool given, int64_t largest) {
    if (given && !architecture.head.fills_masks)
      throw InputError(job.place_of(key), architecture.family + " predicts the next token, and nothing is masked",
                       "remove the key");
    if (largest >= architecture.vocabulary)
      throw InputError(job.place_of(key), fmt::format("{} is not an id of this model", largest),
                       fmt::format("give ids below {}", architecture.vocabulary));
  };
  check("data.mask_rate", data.mask_rate != DataSection().mask_rate, 0);
  check("data.mask_id", data.mask_id.has_value(), data.mask_id.value_or(0));
  check("data.special_ids", !data.special_ids.empty(),
        data.special_ids.empty() ? 0 : std::ranges::max(data.special_ids));
}

void check_causal_keys(const Job& job, const Architecture& architecture) {
  const DataSection& data = job.data;
  const auto check = [&](const char* key, bool given) {
    if (given && architecture.head.fills_masks)
      throw InputError(job.place_of(key),
                       architecture.family + " predicts masked tokens, between its own [CLS] and [SEP]",
                       "remove the key");
  };
  check("data.bos", data.tokenising.bos.has_value());
  check("data.eos", !data.tokenising.eos.value_or("").empty());
  check("data.cut_end", data.cut_end != CutEnd::kNone);
}

// A file that lacked one would still give samples: with their padding as tokens, or masked a second time.
std::vector<ArraySpec> arrays_of_events(const Architecture& architecture, const std::string& class_column) {
  std::vector<ArraySpec> arrays = {{"input_ids", {"rows", std::to_string(1 + architecture.channels.size()), "length"}},
                                   {"padding_mask", {"rows", "length"}}};
  if (architecture.classifier) return arrays;
  arrays.insert(arrays.end(), {{"target_pos", {"rows", "targets"}}, {"target_tokens", {"rows", "targets"}}});
  if (!class_column.empty()) arrays.push_back({class_column, {"rows"}});
  return arrays;
}

// As many as eval.batch, eval.drop_last and eval.max_batches leave.
SampleSet scored_part(const Job& job, const std::string& key, const SampleSet& samples) {
  if (const int64_t count = job.eval.samples_of(samples.size()); count > 0) return samples.first(count);
  log::warning("{}: its {} do not fill one batch of eval.batch, so all are scored in spite of eval.drop_last", key,
               count_of(samples.size(), "sample"));
  return samples;
}

int64_t held_out_count(const Job& job, const std::string& key, int64_t samples) {
  const double asked = job.data.held_out;
  const int64_t count = std::max<int64_t>(1, std::llround(asked < 1 ? asked * static_cast<double>(samples) : asked));
  if (count < samples) return count;
  throw InputError(job.place_of("data.held_out"),
                   fmt::format("{} has {}, so none would be left to train on", key, count_of(samples, "sample")),
                   "lower it, or give data.eval a file of its own");
}

}  // namespace

JobSamples::JobSamples(const Job& job, Inputs& inputs, OnDownload on_download)
    : job_(job), inputs_(inputs), on_download_(std::move(on_download)), lengths_(job, inputs.architecture()) {
  check_masking_keys(job, inputs.architecture());
  check_causal_keys(job, inputs.architecture());
}

SampleSet JobSamples::train() {
  std::vector<SampleSet> sets;
  std::vector<double> weights;
  std::vector<std::string> keys;
  for (const Part& part : train_parts()) {
    sets.push_back(part.samples);
    keys.push_back(part.key);
    if (part.set.weight > 0) weights.push_back(part.set.weight);
  }
  SampleSet samples = SampleSet::join(sets, weights);
  set_masking(samples, job_.train.seed);
  log_counts("data.train", samples, job_.objective.settings());
  log_mixture(keys, samples);
  return samples;
}

std::vector<NamedSamples> JobSamples::eval() {
  const DataSection& data = job_.data;
  std::vector<NamedSamples> sets;
  const auto add = [&](std::string name, const std::string& key, const std::string& place, const SampleSet& all) {
    if (std::ranges::count(sets, name, &NamedSamples::name) > 0)
      throw InputError(place, fmt::format("data.eval has a set named '{}' already", name), "rename that set");
    SampleSet samples = scored_part(job_, key, all);
    set_masking(samples, kEvaluationMaskSeed);
    if (samples.targets() == 0 && job_.objective.name != ObjectiveSection::Name::kGrpo)
      throw InputError(place, "no sample to evaluate on has a target", "evaluate on more samples, or on longer ones");
    log_counts(key, samples, job_.objective.settings());
    sets.push_back({std::move(name), std::move(samples)});
  };

  if (data.held_out > 0) train_parts();
  std::vector<Part> parts = read_parts("data.eval", data.eval, data.eval_sets);
  if (data.since(2) && std::ranges::any_of(parts, &Part::has_raw_alpaca) && has_training_files(job_)) train_parts();
  share_one_prompt(parts);
  for (Part& part : parts) {
    accept(part, /*evaluates=*/true);
    add(part.set.name, part.key, part.place, part.samples);
  }
  for (size_t i = 0; data.held_out > 0 && i < train_parts_.size(); ++i) {
    const Part& part = train_parts_[i];
    const std::string suffix = train_parts_.size() > 1 ? "." + part.set.name : "";
    add(data.eval.empty() && suffix.empty() ? "" : "held_out" + suffix, "data.held_out" + suffix,
        job_.place_of("data.held_out"), part.held_out);
  }
  return sets;
}

std::vector<JobSamples::Part>& JobSamples::train_parts() {
  if (!train_parts_.empty()) return train_parts_;
  if (job_.data.train.empty())
    throw InputError(job_.file, "data.train is not set",
                     "add it to the job, or give data.train=... on the command line");
  train_parts_ = read_parts("data.train", job_.data.train, job_.data.train_sets);
  share_one_prompt(train_parts_);
  for (Part& part : train_parts_) {
    accept(part, /*evaluates=*/false);
    if (job_.data.held_out > 0)
      std::tie(part.samples, part.held_out) =
          part.samples.hold_out(held_out_count(job_, part.key, part.samples.size()));
  }
  return train_parts_;
}

std::vector<JobSamples::Part> JobSamples::read_parts(const std::string& key, std::span<const fs::path> sources,
                                                     std::vector<DataSet> sets) {
  if (sets.empty() && !sources.empty()) sets.push_back({.sources = sources.size()});
  const bool evaluates = key == "data.eval";
  std::vector<Part> parts;
  for (const DataSet& set : sets) {
    const std::string suffix = set.name.empty() ? "" : "." + set.name;
    Part& part = parts.emplace_back(Part{set, key + suffix, job_.place_of(key) + suffix, evaluates});
    part.files = files_of_set(job_, sources.first(set.sources), evaluates, part.place, on_download_);
    sources = sources.subspan(set.sources);

    ReadOptions& options = part.options = job_.data;
    if (set.columns != Columns() || set.templates != Templates())
      std::tie(options.columns, options.templates) = std::tie(set.columns, set.templates);
    options.rows = !set.rows.empty() ? set.rows : (evaluates ? job_.data.eval_rows : job_.data.train_rows);
    if (!options.since(2) && evaluates && alpaca_ != AlpacaStyle::kAuto) options.alpaca = alpaca_;
    prepare(part);
  }
  return parts;
}

// Raw Alpaca rows get Stanford's prompt if any training row needs it. The training sets decide, so that another
// evaluation set does not change what is learnt.
void JobSamples::share_one_prompt(std::vector<Part>& parts) {
  using enum AlpacaStyle;
  const auto found = [](const Part& part) { return part.prepared.report.found_alpaca; };
  if (!job_.data.since(2)) {
    for (const Part& part : parts) alpaca_ = found(part) == kAuto || found(part) == kPlain ? alpaca_ : found(part);
    return;
  }
  if (std::ranges::none_of(parts, &Part::has_raw_alpaca)) return;
  if (alpaca_ == kAuto) alpaca_ = std::ranges::count(parts, kStanford, found) > 0 ? kStanford : kPlain;
  for (Part& part : parts) {
    if (!part.has_raw_alpaca() || found(part) == alpaca_) continue;
    if (!std::ranges::all_of(part.files, [](const DataFile& file) { return fs::is_regular_file(file.path); })) {
      throw InputError(part.place, "its Alpaca rows need the prompt of the job's other sets, and a pipe is read once",
                       "set data.alpaca to stanford or plain");
    }
    part.options.alpaca = alpaca_;
    prepare(part);
  }
}

void JobSamples::accept(Part& part, bool evaluates) {
  const PreparedSet& prepared = part.prepared;
  const ReadReport& report = prepared.report;
  const int64_t limit = lengths_.limit_of(report);
  if (part.options.long_samples == LongSamples::kAuto)
    require_few_long_rows(part.place, report, limit, inputs_.architecture().max_positions);
  log_report(part.key, part.files, prepared, limit);
  log_unread(part.key, report, unread_);
  if (report.rows == 0 && !part.options.rows.empty()) {
    throw InputError(part.place,
                     fmt::format("the slice {} holds no row of {}", part.options.rows, part.files.front().name),
                     "widen it, or give more rows");
  }
  // A prompt of one token has no target, and needs none.
  if (job_.objective.name != ObjectiveSection::Name::kGrpo || prepared.samples.size() == 0)
    require_targets(part.place, part.files, prepared, limit);

  const int64_t most = evaluates ? job_.data.eval_samples : job_.data.train_samples;
  part.samples = most > 0 ? prepared.samples.first(most) : prepared.samples;
  lengths_.add(prepared);
  used_tokenizer_ |= report.used_tokenizer;
  if (!evaluates) train_traits_ |= report.traits;
  summaries_.push_back({part.key, part.samples.size(), part.samples.tokens(), part.samples.truncated(), report,
                        prepared.file, prepared.reused});
}

// A model that stops where its template ends a turn has been tuned on that template. A base model often has one too.
bool JobSamples::expects_chats() {
  if (gives_chat_template()) return true;
  try {
    const ChatFormat* format = inputs_.chat_format();
    if (format == nullptr) return false;
    const std::vector<int32_t> ends = format->end_ids();
    const std::vector<int32_t> stops = inputs_.stop_ids();
    return std::ranges::find_first_of(ends, stops) != ends.end();
  } catch (const MissingTokenizer&) {
    throw;
  } catch (const InputError& error) {
    throw InputError("", error.what(), error.remedy() + "; or set data.pair_format=raw to do without the template");
  }
}

bool JobSamples::gives_chat_template() {
  const DataSection& data = job_.data;
  return !data.chat_template.empty() || (!data.chat_fallback.empty() && !ChatSource::find(inputs_.tokenizer_source()));
}

EncodingSettings JobSamples::encoding_settings(bool evaluates) {
  const Architecture& architecture = inputs_.architecture();
  const std::vector<int32_t>& eos_ids = inputs_.config().eos_ids;
  EncodingSettings settings{.vocabulary = architecture.vocabulary,
                            .max_length = lengths_.row_limit(),
                            .document_length = lengths_.document_limit(),
                            .tokenizer = [this]() -> const Tokenizer& { return inputs_.tokenizer(); },
                            .chat_format = [this] { return inputs_.chat_format(); },
                            .expects_chats = [this] { return expects_chats(); },
                            .model_eos = eos_ids.empty() ? std::nullopt : std::optional(eos_ids.front()),
                            .masked_lm = architecture.head.fills_masks,
                            .special_ids = special_ids(),
                            .refuses_media = architecture.is_wrapped};
  for (const IdChannel& channel : architecture.channels)
    settings.channels.push_back({channel.name, channel.size, channel.least});
  if (const auto& auxiliary = architecture.auxiliary_head; auxiliary && auxiliary->loss_weight > 0)
    settings.class_column = {auxiliary->column, auxiliary->classifier.classes};
  if (architecture.event_embedding) settings.arrays = arrays_of_events(architecture, settings.class_column.column);

  const ObjectiveSettings objective = inputs_.objective();
  if (objective.takes_pairs()) settings.use = RowUse::kPreferences;
  if (objective.name == ObjectiveSettings::Name::kClassification) settings.use = RowUse::kLabels;
  if (objective.name == ObjectiveSettings::Name::kGrpo) {
    settings.use = RowUse::kPrompts;
    settings.max_length = std::min(settings.max_length, architecture.max_positions - 1);
  }
  if (const std::optional<ClassifierSpec>& classifier = architecture.classifier) {
    using enum EncodingSettings::Pooled;
    settings.pooled = std::array{kFirst, kLast, kAll}[static_cast<size_t>(classifier->pooling)];
    settings.pad_id = classifier->pad_id;
    settings.labels = inputs_.classes().labels;
  }
  settings.keeps_prompts = job_.eval.score && settings.use != RowUse::kPrompts && (evaluates || job_.data.held_out > 0);
  if (settings.keeps_prompts && evaluates)
    settings.thinks = (train_traits_ & (kSkipsThinking | kHasReasoning)) != kSkipsThinking;
  return settings;
}

SampleSet JobSamples::prompts(const EncodingSettings& of_chats) {
  EncodingSettings settings = encoding_settings(/*evaluates=*/true);
  settings.use = RowUse::kPrompts;
  settings.max_length = std::min(job_.data.max_length.value_or(0) > 0 ? *job_.data.max_length : kMostTokens,
                                 inputs_.architecture().max_positions - 1);
  settings.keeps_prompts = false;
  std::tie(settings.thinks, settings.system, settings.tools) =
      std::tie(of_chats.thinks, of_chats.system, of_chats.tools);
  const std::vector<DataFile> files = files_of_set(job_, job_.data.eval, /*evaluates=*/true, "--input", on_download_);
  ReadOptions options = job_.data;
  options.rows = job_.data.eval_rows;
  if (options.long_samples != LongSamples::kDrop) options.long_samples = LongSamples::kRefuse;
  PreparedSet read{read_into_memory(files, options, settings)};
  log_report("--input", files, read, settings.max_length);
  if (read.samples.size() == 0)
    throw InputError("--input", files.front().name + " has no prompts", "name a file that has some");
  return job_.data.eval_samples > 0 ? read.samples.first(job_.data.eval_samples) : read.samples;
}

void JobSamples::prepare(Part& part) {
  part.prepared = prepare_set(part.files, part.options, encoding_settings(part.evaluates),
                              {.folder = job_.data.cache.empty() ? cache_folder() / "data" : job_.data.cache,
                               .set_name = part.key,
                               .tokenizer_fingerprint = inputs_.tokenizer_source().fingerprint(),
                               .chat_fingerprint = chat_fingerprint(),
                               .required = cache_required_});
}

// A model's broken template must not stop a job of documents. Any other meets the fault when it is read.
uint64_t JobSamples::chat_fingerprint() {
  try {
    const std::optional<ChatSource>& source = inputs_.chat_source();
    if (!source) return 0;
    const std::vector<int32_t> stops = inputs_.stop_ids();
    return hash_of(std::as_bytes(std::span(stops)),
                   source->fingerprint(inputs_.chat_date()) + (gives_chat_template() ? 1 : 0));
  } catch (const InputError&) {
    if (!job_.data.chat_template.empty() || !job_.data.chat_fallback.empty()) throw;
    return 1;
  }
}

std::vector<int32_t> JobSamples::special_ids() {
  const Architecture& architecture = inputs_.architecture();
  if (!architecture.head.fills_masks) return {};
  std::vector<int32_t> ids = job_.data.special_ids;
  if (job_.data.mask_id) ids.push_back(static_cast<int32_t>(*job_.data.mask_id));
  if (architecture.padding_id >= 0) ids.push_back(static_cast<int32_t>(architecture.padding_id));
  if (inputs_.tokenizer_source().has_vocabulary())
    std::ranges::copy(inputs_.tokenizer().special_ids(), std::back_inserter(ids));
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

void JobSamples::set_masking(SampleSet& samples, uint64_t seed) {
  if (!samples.draws_masks()) return;
  const DataSection& data = job_.data;
  const int64_t rows = inputs_.architecture().vocabulary;
  const Tokenizer* tokenizer = inputs_.tokenizer_source().has_vocabulary() ? &inputs_.tokenizer() : nullptr;
  const int64_t mask_id = data.mask_id.value_or(tokenizer != nullptr ? tokenizer->mask().value_or(-1) : -1);
  if (mask_id < 0 || mask_id >= rows) {
    throw InputError(job_.place_of("data.mask_id"),
                     tokenizer != nullptr
                         ? "the tokenizer has no mask token that the model has a row for"
                         : "rows without labels need a mask token, and there is no tokenizer to name it",
                     "set it to that token's id, and data.special_ids to those of [CLS], [SEP] and the like");
  }
  if (tokenizer == nullptr && data.special_ids.empty())
    log::warning(
        "there is no tokenizer and no data.special_ids, so [CLS] and [SEP] may be masked like any other token");

  Masking masking{
      .rate = data.mask_rate,
      .mask_id = static_cast<int32_t>(mask_id),
      .vocabulary = static_cast<int32_t>(tokenizer != nullptr ? std::min<int64_t>(rows, tokenizer->size()) : rows),
      .special_ids = special_ids(),
      .seed = seed};
  std::erase_if(masking.special_ids, [&](int32_t id) { return id >= masking.vocabulary; });
  samples.set_masking(std::move(masking));
}

}  // namespace trireme
