#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/cache/token_cache.h"
#include "job/inputs.h"

namespace trireme {

// The part of Inputs that turns the job's `data` keys into sets of samples.
class JobSamples {
 public:
  // Keys that do not suit the model are an InputError.
  JobSamples(const Job& job, Inputs& inputs, OnDownload on_download);

  SampleSet train();
  std::vector<NamedSamples> eval();

  uint32_t train_traits() const { return train_traits_; }
  bool used_tokenizer() const { return used_tokenizer_; }
  const std::vector<SetSummary>& summaries() const { return summaries_; }
  void require_cache() { cache_required_ = true; }

 private:
  struct Part {
    DataSet set;
    std::string key;    // "data.train.web"
    std::string place;  // for errors
    SampleSet samples;
    SampleSet held_out;
  };

  std::vector<Part>& train_parts();
  std::vector<Part> read_parts(const std::string& key, std::span<const fs::path> sources, std::vector<DataSet> sets);
  PreparedSet read(const Part& part, std::span<const DataFile> files, const ReadOptions& options);
  std::vector<DataFile> files_of(std::span<const fs::path> sources, const std::string& place) const;
  uint64_t chat_fingerprint();
  std::vector<int32_t> special_ids();
  void set_masking(SampleSet& samples, uint64_t seed);

  const Job& job_;
  Inputs& inputs_;
  OnDownload on_download_;
  bool cache_required_ = false;
  std::vector<Part> train_parts_;
  AlpacaStyle alpaca_;  // once training rows have settled the style, evaluation rows follow them
  uint32_t train_traits_ = 0;
  bool used_tokenizer_ = false;
  std::vector<SetSummary> summaries_;
};

}  // namespace trireme
