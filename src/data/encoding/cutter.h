#pragma once

#include <cstdint>

#include "data/encoding/document.h"
#include "data/encoding/encoding_settings.h"
#include "data/read_options.h"
#include "data/read_report.h"
#include "data/sample_buffer.h"

namespace trireme {

// Makes documents into samples that are no longer than the settings allow. It holds little more than one sample,
// however long the document.
class Cutter {
 public:
  // All must outlive it. What is left out is counted in `report`.
  Cutter(const ReadOptions& options, const EncodingSettings& settings, SampleBuffer& samples, ReadReport& report)
      : options_(options), settings_(settings), samples_(samples), report_(report) {}

  // Takes a document, or its pieces in order. It is `running` if its file has no rows. Throws BadRow.
  void add(Document document, const DocumentPart& piece, bool running);
  // After the last document.
  void finish();

 private:
  LongSamples policy_for(const Document& document, bool running) const;
  void cut(Document document, const DocumentPart& piece, LongSamples policy);
  // For every use but imitation.
  void add_texts(Document document);
  void append_text(const Document& document, std::span<const int32_t> ids, bool keeps_end);
  void join(Document document, const DocumentPart& piece);
  void append(const Document& document);
  void emit(int64_t first, int64_t count, bool truncated);
  void keep_only(int64_t first, int64_t count);

  const ReadOptions& options_;
  const EncodingSettings& settings_;
  SampleBuffer& samples_;
  ReadReport& report_;

  Document pending_;
  int64_t length_ = 0;     // of the document so far
  int64_t joined_ = 0;     // whole rows in the group so far
  bool windowed_ = false;  // a window of it has been made
  std::vector<int32_t> ids_;
  std::vector<int32_t> labels_;
  std::vector<int32_t> channels_;
};

}  // namespace trireme
