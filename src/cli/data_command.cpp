#include "cli/data_command.h"

#include <unistd.h>

#include <algorithm>

#include "base/json_writer.h"
#include "base/wording.h"
#include "cli/load_job.h"
#include "data/prompt.h"
#include "job/inputs.h"
#include "job/job_file.h"

namespace trireme {
namespace {

std::string marked_text(const Sample& sample, const Tokenizer* tokenizer) {
  const bool colour = may_colour(STDOUT_FILENO);
  std::optional<StreamDecoder> decoder;
  if (tokenizer != nullptr) decoder.emplace(*tokenizer);
  const TrainedTokens tokens = as_trained(sample);
  std::string text;
  bool inside = false;
  const auto mark = [&](bool target) {
    if (target && !inside) text += colour ? "\x1b[32m«" : "«";
    if (!target && inside) text += colour ? "»\x1b[0m" : "»";
    inside = target;
  };
  for (int64_t t = 0; t < sample.length(); ++t) {
    const bool target = (t > 0 || sample.prediction != Prediction::kNext) && tokens.labels[t] != kNoTarget;
    if (!target) mark(false);
    if (!decoder && t > 0) text += " ";
    mark(target);
    text += decoder ? printable(decoder->push(tokens.ids[t])) : std::to_string(tokens.ids[t]);
    if (!target || tokens.labels[t] == tokens.ids[t]) continue;
    text += fmt::format(
        "(label {})", decoder ? printable(tokenizer->token_text(tokens.labels[t])) : std::to_string(tokens.labels[t]));
  }
  if (decoder) text += decoder->finish();
  mark(false);
  return text;
}

// Each text of a pair, or the one of any other sample, as a sample of its own.
std::vector<Sample> texts_of(const Sample& sample, std::vector<int32_t>& labels) {
  if (sample.second == 0) return {sample};
  labels = as_trained(sample).labels;
  const auto part = [&](int64_t first, int64_t count) {
    return Sample{.ids = sample.ids.subspan(first, count),
                  .own_labels = std::span(labels).subspan(first, count),
                  .prediction = sample.prediction};
  };
  return {part(0, sample.second), part(sample.second, sample.length() - sample.second)};
}

// What a sample has besides its tokens.
JsonValue extras_of(const Sample& sample, const Inputs& inputs) {
  JsonValue fields = JsonValue::object();
  const ObjectiveSettings objective = inputs.objective();
  if (objective.name == ObjectiveSettings::Name::kClassification) {
    fields["label"] = JsonValue::object();
    for (size_t i = 0; i < sample.extra.size(); i += 2)
      fields["label"][inputs.classes().labels.names()[sample.extra[i]]] = sample.number(i + 1);
  } else if (objective.name == ObjectiveSettings::Name::kReward) {
    if (!sample.extra.empty()) fields["margin"] = sample.number(0);
  } else if (const std::optional<AuxiliaryHeadSpec>& auxiliary = inputs.architecture().auxiliary_head) {
    if (!sample.extra.empty()) fields[auxiliary->column] = sample.extra[0];
  } else if (const std::optional<Prompt> prompt = Prompt::of(sample)) {
    fields["answer"] = prompt->answer;
  }
  return fields;
}

std::string shown_sample(const Sample& sample, const Inputs& inputs, const Tokenizer* tokenizer) {
  std::vector<int32_t> labels;
  std::vector<Sample> texts = texts_of(sample, labels);
  if (inputs.objective().name == ObjectiveSettings::Name::kGrpo) texts[0] = {.ids = sample.ids};
  std::string text = marked_text(texts[0], tokenizer);
  if (texts.size() > 1) text = fmt::format("chosen: {}\nrejected: {}", text, marked_text(texts[1], tokenizer));
  const JsonValue extras = extras_of(sample, inputs);
  for (const auto& [key, value] : extras.items())
    text += fmt::format("\n{}: {}", key, printable(shorten(json_text(value), 400)));
  return text;
}

void print_samples(const SampleSet& samples, int64_t limit, const Inputs& inputs, const Tokenizer* tokenizer) {
  for (int64_t i = 0; i < std::min(limit, samples.size()); ++i) {
    print(fmt::format("--- sample {}: {}, {}\n{}\n\n", i + 1, count_of(samples[i].length(), "token"),
                      count_of(samples[i].targets, "target"), shown_sample(samples[i], inputs, tokenizer)));
  }
  std::vector<int64_t> lengths(samples.size());
  for (int64_t i = 0; i < samples.size(); ++i) lengths[i] = samples[i].length();
  std::ranges::sort(lengths);
  print(fmt::format(
      "Targets are between « and ».\n{}, {}, {}; {} truncated, {} without targets\n"
      "lengths: shortest {}, median {}, 95th percentile {}, longest {}\n",
      count_of(samples.size(), "sample"), count_of(samples.tokens(), "token"), count_of(samples.targets(), "target"),
      format_count(samples.truncated()), format_count(samples.without_targets()), lengths.front(),
      lengths[lengths.size() / 2], lengths[lengths.size() * 95 / 100], lengths.back()));
}

void print_samples_as_json(const SampleSet& samples, int64_t limit, const Inputs& inputs) {
  const std::span<const IdChannel> channels = inputs.architecture().channels;
  for (int64_t i = 0; i < std::min(limit, samples.size()); ++i) {
    const Sample sample = samples[i];
    std::vector<int32_t> labels;
    JsonValue line = JsonValue::object();
    for (const Sample& text : texts_of(sample, labels)) {
      const TrainedTokens tokens = as_trained(text);
      const std::string start = sample.second == 0 ? "" : (line.empty() ? "chosen_" : "rejected_");
      line[start + "input_ids"] = tokens.ids;
      line[start + "labels"] = tokens.labels;
    }
    line.update(extras_of(sample, inputs));
    std::vector<int32_t> values(sample.channels.begin(), sample.channels.end());
    values.resize(channels.size() * sample.length());
    for (size_t c = 0; c < channels.size(); ++c) {
      const std::span<const int32_t> own = std::span(values).subspan(c * sample.length(), sample.length());
      line[channels[c].name] = std::vector(own.begin(), own.end());
    }
    print(json_line(line));
  }
}

}  // namespace

void run_data(const Arguments& arguments, Console& console) {
  const Job job = load_job(arguments, arguments.ranks);
  require_keys(job, {"model.source", arguments.data.eval && job.data.held_out == 0 ? "data.eval" : "data.train"});
  Inputs inputs(job, console.observer().download);
  std::vector<NamedSamples> sets = arguments.data.eval ? inputs.eval_sets() : std::vector<NamedSamples>(1);
  if (!arguments.data.eval) sets.front().samples = inputs.train_samples();
  const Tokenizer* tokenizer = arguments.json ? nullptr : inputs.tokenizer_if_used();
  console.clear_progress();
  for (const NamedSamples& set : sets) {
    const int64_t limit = arguments.data.limit > 0 ? arguments.data.limit : (arguments.json ? set.samples.size() : 3);
    if (arguments.json) {
      print_samples_as_json(set.samples, limit, inputs);
      continue;
    }
    if (!set.name.empty()) print(fmt::format("=== {}\n", set.name));
    print_samples(set.samples, limit, inputs, tokenizer);
  }
}

}  // namespace trireme
