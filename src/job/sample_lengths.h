#pragma once

#include <algorithm>
#include <cstdint>

#include "data/reader.h"
#include "job/job.h"
#include "model/architecture.h"

namespace trireme {

// What data.max_length comes to. It depends on the model and the data alone, and never on the machine.
class SampleLengths {
 public:
  // A length that the model does not allow is an InputError.
  SampleLengths(const Job& job, const Architecture& architecture);

  // The most tokens in a conversation or a pair, and in a document's window. They differ only under `auto`.
  int64_t row_limit() const { return row_limit_; }
  int64_t document_limit() const { return document_limit_; }
  // The one that this set's samples were held to.
  int64_t limit_of(const ReadReport& report) const { return report.longest_row > 0 ? row_limit_ : document_limit_; }
  // What a plan without data takes each sample to have.
  int64_t assumed() const { return assumed_; }

  void add(const ReadSamples& set);
  // The value that data.max_length took for the sets that were added. For `auto`, that is the longest row.
  int64_t resolved() const;
  // The longest row that a lower data.max_length would drop, and not cut; 0 if there is none.
  int64_t longest_whole_row() const { return keeps_rows_whole_ ? std::min(longest_row_, longest_) : 0; }

 private:
  bool follows_data_;
  bool keeps_rows_whole_;
  int64_t shortest_limit_;  // that the job's other keys allow
  int64_t row_limit_ = 0;
  int64_t document_limit_ = 0;
  int64_t assumed_ = 0;
  int64_t longest_ = 0;
  int64_t longest_row_ = 0;
  bool has_documents_ = false;
};

}  // namespace trireme
