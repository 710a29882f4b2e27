#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "data/cache/token_cache.h"
#include "job/inputs.h"
#include "job/sample_lengths.h"

namespace trireme {

// The part of Inputs that turns the job's `data` keys into sets of samples.
class JobSamples {
 public:
  // Keys that do not suit the model are an InputError.
  JobSamples(const Job& job, Inputs& inputs, OnDownload on_download);

  SampleSet train();
  std::vector<NamedSamples> eval();
  SampleSet prompts(const EncodingSettings& of_chats);
  EncodingSettings encoding_settings(bool evaluates);

  const SampleLengths& lengths() const { return lengths_; }
  uint32_t train_traits() const { return train_traits_; }
  bool used_tokenizer() const { return used_tokenizer_; }
  const std::vector<SetSummary>& summaries() const { return summaries_; }
  void require_cache() { cache_required_ = true; }

 private:
  struct Part {
    DataSet set;
    std::string key;    // "data.train.web"
    std::string place;  // for errors
    bool evaluates = false;
    std::vector<DataFile> files;
    ReadOptions options;
    PreparedSet prepared;
    SampleSet samples;
    SampleSet held_out;

    bool has_raw_alpaca() const { return prepared.report.found_alpaca != AlpacaStyle::kAuto; }
  };

  std::vector<Part>& train_parts();
  std::vector<Part> read_parts(const std::string& key, std::span<const fs::path> sources, std::vector<DataSet> sets);
  void prepare(Part& part);
  void share_one_prompt(std::vector<Part>& parts);
  // Reports and checks what was read, and takes the part's samples from it.
  void accept(Part& part, bool evaluates);
  // Whether pairs go through the chat template, if the job leaves that open. It may be called from any thread.
  bool expects_chats();
  bool gives_chat_template();
  uint64_t chat_fingerprint();
  std::vector<int32_t> special_ids();
  void set_masking(SampleSet& samples, uint64_t seed);

  const Job& job_;
  Inputs& inputs_;
  OnDownload on_download_;
  bool cache_required_ = false;
  std::vector<Part> train_parts_;
  SampleLengths lengths_;
  AlpacaStyle alpaca_ = AlpacaStyle::kAuto;  // the prompt of all raw Alpaca rows, once some have settled it
  std::set<std::string> unread_;             // the fields that have been named
  uint32_t train_traits_ = 0;
  bool used_tokenizer_ = false;
  std::vector<SetSummary> summaries_;
};

}  // namespace trireme
