#pragma once

#include <cstdint>

#include "data/encoding/document.h"
#include "data/read_options.h"
#include "data/read_report.h"
#include "data/sample_buffer.h"

namespace trireme {

// Makes documents into samples of at most `max_length` tokens. It holds little more than one sample, however long
// the document.
class Cutter {
 public:
  // All must outlive it. What is left out is counted in `report`.
  Cutter(const ReadOptions& options, int64_t max_length, SampleBuffer& samples, ReadReport& report)
      : options_(options), max_length_(max_length), samples_(samples), report_(report) {}

  // Takes a document, or its pieces in order. `policy` is not kAuto. Throws BadRow.
  void add(Document document, const DocumentPart& piece, LongSamples policy);
  // After the last document.
  void finish();

 private:
  void cut(Document document, const DocumentPart& piece, LongSamples policy);
  void join(Document document, const DocumentPart& piece);
  void append(const Document& document);
  void emit(int64_t first, int64_t count, bool truncated);
  void keep_only(int64_t first, int64_t count);

  const ReadOptions& options_;
  int64_t max_length_;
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
