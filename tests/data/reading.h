#pragma once

#include <vector>

#include "data/reader.h"
#include "support/fixtures.h"

namespace trireme::test {

using Ids = std::vector<int32_t>;

inline Ids as_vector(std::span<const int32_t> values) { return {values.begin(), values.end()}; }

inline Ids joined(const std::vector<Ids>& parts) {
  Ids all;
  for (const Ids& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

inline std::vector<Ids> all_ids(const SampleSet& samples) {
  std::vector<Ids> all(samples.size());
  for (int64_t i = 0; i < samples.size(); ++i) all[i] = as_vector(samples[i].ids);
  return all;
}

class Reading : public ::testing::Test {
 protected:
  static constexpr int32_t kBos = 1;
  static constexpr int32_t kEos = 2;
  static constexpr const char* kChatTemplate =
      "{{ bos_token }}{% for m in messages %}{{ m.role }}:\n{{ m.content }}{{ eos_token }}{% endfor %}"
      "{% if add_generation_prompt %}assistant:\n{% endif %}";

  SampleSet read(std::string_view contents, const char* name = "rows.jsonl") {
    return read_path(folder_.write(name, contents));
  }
  SampleSet read_path(const fs::path& path) {
    ReadSamples result = read_into_memory(std::vector<DataFile>{{path, path}}, options_, settings_);
    report_ = result.report;
    return result.samples;
  }
  Ids ids_of(std::string_view text) const {
    Ids ids;
    tokenizer_.encode(text, ids);
    return ids;
  }

  TempFolder folder_;
  Tokenizer tokenizer_ = Tokenizer::load(golden("tokenizers/byte_fallback"));
  ReadOptions options_;
  EncodingSettings settings_{
      .vocabulary = 500, .max_length = 64, .tokenizer = [this]() -> const Tokenizer& { return tokenizer_; }};
  ReadReport report_;
};

}  // namespace trireme::test
