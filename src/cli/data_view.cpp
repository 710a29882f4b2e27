#include "cli/data_view.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>

#include "base/wording.h"
#include "cli/console.h"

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
    if (target && tokens.labels[t] != tokens.ids[t]) text += fmt::format("(label {})", tokens.labels[t]);
  }
  if (decoder) text += decoder->finish();
  mark(false);
  return text;
}

}  // namespace

void print_samples(const SampleSet& samples, int64_t limit, const Tokenizer* tokenizer) {
  for (int64_t i = 0; i < std::min(limit, samples.size()); ++i) {
    print(fmt::format("--- sample {}: {}, {}\n{}\n\n", i + 1, count_of(samples[i].length(), "token"),
                      count_of(samples[i].targets, "target"), marked_text(samples[i], tokenizer)));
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

void print_samples_as_json(const SampleSet& samples, int64_t limit) {
  for (int64_t i = 0; i < std::min(limit, samples.size()); ++i) {
    const TrainedTokens tokens = as_trained(samples[i]);
    print(fmt::format("{{\"input_ids\":[{}],\"labels\":[{}]}}\n", fmt::join(tokens.ids, ","),
                      fmt::join(tokens.labels, ",")));
  }
}

}  // namespace trireme
