#pragma once

#include <cstdint>

#include "data/encoder.h"
#include "data/read_options.h"
#include "data/sample_buffer.h"

namespace trireme {

// Makes documents into samples of at most `max_length` tokens. It holds little more than one sample, however long
// the document.
class Cutter {
 public:
  Cutter(int64_t max_length, int64_t overlap, SampleBuffer& samples)
      : max_length_(max_length), overlap_(overlap), samples_(samples) {}

  // Takes a document, or its pieces in order. `policy` is not kAuto. Throws BadRow.
  void add(Document document, const DocumentPart& piece, LongSamples policy);

  int64_t dropped() const { return dropped_; }

 private:
  void append(const Document& document);
  void emit(int64_t first, int64_t count, bool truncated);
  void keep_only(int64_t first, int64_t count);

  int64_t max_length_;
  int64_t overlap_;
  SampleBuffer& samples_;
  int64_t dropped_ = 0;

  Document pending_;
  int64_t length_ = 0;     // of the document so far
  bool windowed_ = false;  // a window of it has been made
  std::vector<int32_t> ids_;
  std::vector<int32_t> labels_;
  std::vector<int32_t> channels_;
};

}  // namespace trireme
