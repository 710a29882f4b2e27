#pragma once

// For the files that define the keys of each section.

#include <fmt/format.h>

#include <vector>

#include "job/codecs.h"
#include "job/schema.h"

namespace trireme {

// `field` gives the key's place in a Job, const or not.
template <class T, class Field>
Key key(std::string key_name, Field field, codec::Codec<T> type) {
  return {std::move(key_name), [=](Job& job, const Value& value) { field(job) = type.require(value); },
          [=](const Job& job) { return type.write(field(job)); }, type.expected, type.type};
}

#define FIELD(member) \
  [](auto& job) -> auto& { return job.member; }

inline constexpr int64_t kMostTokens = 1 << 24;

std::vector<Key> model_keys();
std::vector<Key> data_keys();
std::vector<Key> objective_keys();
std::vector<Key> optimizer_keys();
std::vector<Key> schedule_keys();

// These refuse keys that contradict each other.
void check_data_keys(const Job& job);
void check_objective_keys(const Job& job);
void check_schedule_keys(const Job& job);

codec::Codec<ScorerSpec> scorer_type();
// A list of texts, or one text.
codec::Codec<std::vector<std::string>> texts_type(std::string expected);
// The default of optimizer.lr follows objective.name and model.lora, which may come before or after it in the job.
void choose_default_lr(Job& job);

}  // namespace trireme
