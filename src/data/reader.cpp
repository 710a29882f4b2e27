#include "data/reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/threads.h"
#include "base/wording.h"
#include "data/json_rows.h"

namespace trireme {
namespace {

constexpr int64_t kBlockBytes = 1 << 20;
constexpr int64_t kLongestLine = int64_t{256} << 20;

struct Line {
  std::string_view text;
  int64_t number;
};

// Yields a file's lines a block at a time, so that its text is never in memory at once. Blank lines are skipped.
class LineReader {
 public:
  explicit LineReader(const fs::path& path) : file_(path, File::Mode::kRead) {}

  // The lines hold until the next call. False at the end of the file.
  bool next(std::vector<Line>& lines) {
    if (ended_) return false;
    buffer_.erase(0, used_);
    read_to_a_line_end();
    used_ = ended_ ? buffer_.size() : buffer_.rfind('\n') + 1;

    lines.clear();
    for (std::string_view rest = std::string_view(buffer_).substr(0, used_); !rest.empty();) {
      const size_t end = std::min(rest.find('\n'), rest.size());
      // Files joined with `cat` have a byte-order mark at the start of later lines too.
      const std::string_view text = without_byte_order_mark(rest.substr(0, end), file_.path());
      ++line_number_;
      if (text.find_first_not_of(" \t\r") != std::string_view::npos) lines.push_back({text, line_number_});
      rest.remove_prefix(std::min(end + 1, rest.size()));
    }
    return true;
  }

 private:
  void read_to_a_line_end() {
    for (bool found = false; !found && !ended_;) {
      const size_t before = buffer_.size();
      if (before > kLongestLine) {
        throw InputError(fmt::format("{}:{}", file_.path().string(), line_number_ + 1),
                         "the line is longer than " + format_bytes(kLongestLine),
                         "write JSON Lines: one sample per line");
      }
      buffer_.resize(before + kBlockBytes);
      buffer_.resize(before + file_.read_some(buffer_.data() + before, kBlockBytes));
      ended_ = buffer_.size() == before;
      found = buffer_.find('\n', before) != std::string::npos;
    }
  }

  File file_;
  std::string buffer_;
  size_t used_ = 0;
  int64_t line_number_ = 0;
  bool ended_ = false;
};

}  // namespace

SampleSet read_samples(std::span<const fs::path> files, const Columns& columns, const EncodingSettings& settings) {
  SampleSet samples;
  std::vector<Line> lines;
  for (const fs::path& file : files) {
    for (LineReader reader(file); reader.next(lines);) {
      std::vector<SampleSet> parts(thread_count());
      on_each_thread([&](int thread, int threads) {
        JsonRowParser parser(columns);
        const auto [first, last] = share_of(std::ssize(lines), 1, thread, threads);
        for (int64_t i = first; i < last; ++i) {
          try {
            add_sample(parser.parse(lines[i].text), settings, parts[thread]);
          } catch (const BadRow& bad) {
            throw InputError(fmt::format("{}:{}", file.string(), lines[i].number), bad.problem, bad.remedy);
          }
        }
      });
      for (const SampleSet& part : parts) {
        for (int64_t i = 0; i < part.size(); ++i) {
          const TrainedTokens tokens = as_trained(part[i]);
          samples.add(tokens.ids, tokens.labels, settings.max_length);
        }
      }
    }
  }
  return samples;
}

}  // namespace trireme
