#include "job/sample_lengths.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "job/keys.h"

namespace trireme {
namespace {

constexpr int64_t kUsualLength = 2048;
constexpr int64_t kLongestUsualRow = 8192;

}  // namespace

SampleLengths::SampleLengths(const Job& job, const Architecture& architecture)
    : follows_data_(!job.data.max_length && job.data.since(2)),
      keeps_rows_whole_(job.data.long_samples == LongSamples::kAuto && job.data.cut_end == CutEnd::kNone &&
                        job.data.since(2)),
      shortest_limit_(std::max<int64_t>(2, 2 * job.data.window_overlap)) {
  const Auto<int64_t>& asked = job.data.max_length;
  const int64_t allowed = architecture.max_positions;
  if (asked > allowed) {
    throw InputError(job.place_of("data.max_length"),
                     fmt::format("{} is more than the {} positions that the model allows", *asked, allowed),
                     fmt::format("set it to {} or less", allowed));
  }
  assumed_ = asked > 0 ? *asked : std::min(kUsualLength, allowed);
  document_limit_ = asked == 0 ? std::min(allowed, kMostTokens) : assumed_;
  row_limit_ = follows_data_ ? std::min(kLongestUsualRow, allowed) : document_limit_;
  if (document_limit_ < 2 * job.data.window_overlap) {
    throw InputError(
        job.place_of("data.window_overlap"),
        fmt::format("{} is more than half of data.max_length, {}", job.data.window_overlap, document_limit_),
        "lower it");
  }
}

void SampleLengths::add(const ReadSamples& set) {
  longest_ = std::max(longest_, set.samples.longest_text());
  longest_row_ = std::max(longest_row_, set.report.longest_row);
  has_documents_ |= set.report.has_documents;
}

int64_t SampleLengths::resolved() const {
  if (!follows_data_ || longest_ == 0) return document_limit_;
  return std::max(longest_, has_documents_ ? document_limit_ : shortest_limit_);
}

}  // namespace trireme
