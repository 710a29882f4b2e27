#include "job/data_messages.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/wording.h"
#include "data/chat/chat_row.h"
#include "data/order.h"

namespace trireme {
namespace {

double percent(int64_t part, int64_t whole) {
  return 100 * static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

[[noreturn]] void refuse_as_all_gone(std::string_view place, const std::string& name, const ReadReport& report,
                                     int64_t max_length) {
  if (report.left_over > 0) {
    throw InputError(place, fmt::format("the joined rows of {} fill no block of {} tokens", name, max_length),
                     "lower data.max_length, or raise data.join_rows");
  }
  std::vector<std::string> reasons = {fmt::format("{} were bad", report.skipped),
                                      fmt::format("{} too long", report.dropped)};
  if (report.empty > 0) reasons.push_back(fmt::format("{} had an empty part or no target", report.empty));
  if (report.left_out > 0) reasons.push_back(fmt::format("data.template.row left out {}", report.left_out));
  if (report.undesirable > 0)
    reasons.push_back(fmt::format("{} were {}", report.undesirable, ReadReport::kUndesirable));
  throw InputError(place, fmt::format("no row of {} is left: {}", name, list_of(reasons)),
                   report.skipped > 0 ? "set data.skip_bad_rows to false to see why"
                   : report.undesirable > 0
                       ? "generate with a higher --max-tokens, or name label, kto_tag or finish in data.ignore"
                   : report.left_out == report.rows ? "let the template write a JSON object"
                                                    : "raise data.max_length");
}

}  // namespace

void log_files(std::string_view source, std::span<const DataFile> files) {
  if (files.size() == 1 && files.front().name == source) return;
  std::vector<std::string> names;
  for (const DataFile& file : files) names.push_back(file.name.substr(file.name.rfind('/') + 1));
  std::set<std::string> read(names.begin(), names.end());
  read.insert(files.front().path.parent_path().filename());  // a saved data set's split
  std::vector<std::string> others;
  std::error_code error;
  for (fs::directory_iterator entry(source, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with('.') && !read.contains(name)) others.push_back(name);
  }
  std::ranges::sort(others);
  log::info("{} is {}: {}{}", source, count_of(std::ssize(files), "file"), list_of(names, "and", 6),
            others.empty() ? "" : "; not read: " + list_of(others, "and", 6));

  const auto has_split = [&](std::string_view split) {
    return std::ranges::any_of(names, [&](const std::string& name) { return name.starts_with(split); });
  };
  if (has_split("train") && (has_split("test") || has_split("valid")))
    log::warning("{} has files for training and for testing, and all are read; a glob can choose among them", source);
}

void log_report(std::string_view key, std::span<const DataFile> files, const ReadSamples& read, int64_t max_length) {
  const ReadReport& report = read.report;
  for (const ReadReport::Note& note : report.notes)
    log::warning("{}{}: {}", files[std::clamp<int64_t>(note.file, 0, std::ssize(files) - 1)].name, note.position,
                 note.text);
  if (report.more_notes > 0) log::warning("{}: only the first of these warnings are shown", key);
  if (report.skipped > 0)
    log::warning("{}: skipped {} of {}", key, count_of(report.skipped, "bad row"), format_count(report.rows));
  if (report.dropped > 0)
    log::warning("{}: dropped {} longer than data.max_length, {}", key, count_of(report.dropped, "row"), max_length);
  if (report.left_out > 0) log::info("{}: data.template.row left out {}", key, count_of(report.left_out, "row"));
  if (report.undesirable > 0)
    log::warning("{}: left out {} {}; with label, kto_tag or finish in data.ignore, they would be learnt too", key,
                 count_of(report.undesirable, "row"), ReadReport::kUndesirable);
  for (const auto& [what, rows] : report.template_drops)
    log::warning("{}: the chat template leaves out {}, in {}", key, printable(what), count_of(rows, "row"));
  if (report.empty > 0)
    log::warning("{}: dropped {} with an empty part, or with no target in the first {} tokens", key,
                 count_of(report.empty, "row"), max_length);
  if (report.left_over > 0) log::info("{}: left out {} that filled no block", key, count_of(report.left_over, "token"));

  if ((report.traits & kHasChatPairs) != 0)
    log::info("{}: pairs go through the chat template; data.pair_format=raw leaves it out", key);
  if (report.found_alpaca == AlpacaStyle::kChat || report.found_alpaca == AlpacaStyle::kStanford) {
    log::info("{}: Alpaca rows, {}; data.alpaca chooses otherwise", key,
              report.found_alpaca == AlpacaStyle::kChat ? "as turns in the chat template" : "in Stanford's prompt");
  }
  if (report.unknown > 0) {
    const double share = percent(report.unknown, read.samples.tokens());
    log::write(share >= 1 ? log::Level::kWarning : log::Level::kInfo,
               fmt::format("{}: the vocabulary lacks {} ({:.2f}%), which became its unknown token", key,
                           count_of(report.unknown, "token"), share));
  }
  if (2 * read.samples.truncated() > read.samples.size())
    log::warning("{}: most samples are cut off at data.max_length, {}; data.long_samples=windows keeps the rest", key,
                 max_length);
}

void log_unread(std::string_view key, const ReadReport& report, std::set<std::string>& named) {
  std::vector<std::string> names;
  for (const std::string& name : report.unread) {
    if (named.insert(name).second) names.push_back(fmt::format("'{}'", printable(name)));
  }
  if (!names.empty()) log::info("{}: nothing is learnt from {}", key, list_of(names, "or", names.size()));
}

void log_counts(std::string_view key, const SampleSet& samples, const ObjectiveSettings& objective) {
  if (objective.name != ObjectiveSettings::Name::kLanguageModel) {
    const char* noun = objective.takes_pairs() ? "pair" : (objective.has_classifier() ? "text" : "prompt");
    return log::info("{}: {}, {}; the longest text has {}; {} truncated", key, count_of(samples.size(), noun),
                     count_of(samples.tokens(), "token"), format_count(samples.longest_text()),
                     format_count(samples.truncated()));
  }
  log::info("{}: {}, {}, {}; the longest has {}; {} truncated", key, count_of(samples.size(), "sample"),
            count_of(samples.tokens(), "token"), count_of(samples.targets(), "target"), format_count(samples.longest()),
            format_count(samples.truncated()));
  if (samples.without_targets() > 0) {
    log::warning("{}: {} with no target, from which nothing is learned{}", key,
                 count_of(samples.without_targets(), "sample"),
                 samples.truncated() > 0 ? "; a larger data.max_length would keep their responses" : "");
  }
}

void log_mixture(std::span<const std::string> keys, const SampleSet& samples) {
  const std::vector<Quota> quotas = quotas_of(samples);
  for (size_t i = 0; i < quotas.size(); ++i) {
    const Quota& quota = quotas[i];
    log::info("{}: {:.1f}% of each epoch, which is {:.3g} passes over its {}", keys[i],
              percent(quota.samples, samples.size()), percent(quota.samples, quota.share.count) / 100,
              count_of(quota.share.count, "sample"));
  }
}

void require_few_long_rows(std::string_view place, const ReadReport& report, int64_t max_length, int64_t allowed) {
  constexpr int64_t kMostPercent = 5;
  const int64_t rows = report.rows - report.skipped - report.left_out - report.undesirable;
  if (100 * report.dropped <= kMostPercent * rows) return;
  const std::string raise = report.longest_row <= allowed ? fmt::format("set data.max_length to {}", report.longest_row)
                            : max_length < allowed ? fmt::format("raise data.max_length, up to the model's {}", allowed)
                                                   : "use a model with more positions";
  throw InputError(place,
                   fmt::format("{} of {} ({:.1f}%) are longer than data.max_length, {}; the longest has {}",
                               format_count(report.dropped), count_of(rows, "row"), percent(report.dropped, rows),
                               max_length, count_of(report.longest_row, "token")),
                   raise +
                       "; or set data.long_samples to drop, to truncate, which cuts their answers, or with no other "
                       "objective to windows");
}

void require_targets(std::string_view place, std::span<const DataFile> files, const ReadSamples& read,
                     int64_t max_length) {
  const SampleSet& samples = read.samples;
  const std::string& name = files.front().name;
  if (samples.size() == 0 && read.report.rows > 0) refuse_as_all_gone(place, name, read.report, max_length);
  if (samples.size() == 0) throw InputError(place, name + " has no rows", "name a file with samples in it");
  if (samples.without_targets() < samples.size()) return;
  throw InputError(place,
                   fmt::format("no sample in {} has a target; {} of {} were truncated at data.max_length, {}", name,
                               samples.truncated(), samples.size(), max_length),
                   samples.truncated() > 0 ? "raise data.max_length, so that responses are not cut off"
                                           : "give samples two tokens or more, and labels that are not all -100");
}

}  // namespace trireme
