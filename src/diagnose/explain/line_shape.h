#pragma once

// What can be told from one line of a log. These run on every line that matters, so they use no regexes.

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/strings.h"

namespace trireme::diagnose {

bool is_blank(std::string_view text);

constexpr int kNobody = -1;

// The process that printed a line, by each of the numbers that it may go by.
struct Who {
  int rank = kNobody;
  int local_rank = kNobody;
  int task = kNobody;  // of srun or mpirun: a rank, or the launcher of a node's ranks

  bool operator==(const Who&) const = default;
};

struct Prefix {
  Who who;
  size_t size = 0;
};

// The labels that launchers put at the start of a line: "5: ", "[1,5]<stderr>:", "[default5]:", "[rank5]:".
Prefix read_prefix(std::string_view line);
// Where ranks wrote into one line, or another prefix comes first: the last "[rank5]" in `text`.
std::optional<int> last_rank_label(std::string_view text);

// The whole number that follows `at`, with nothing before it but some of `separators`.
std::optional<int> number_after(std::string_view text, size_t at, std::string_view separators);
// The whole number that ends at `at`, but for spaces.
std::optional<int> number_before(std::string_view text, size_t at);
// The digits of the value that follows the word "loss", which ends at `at`; empty if it is not a reported loss.
std::string_view loss_after(std::string_view text, size_t at);
// The 17 of a progress bar's "17/512 [", before the rate that ends at `at`.
std::optional<int> bar_count(std::string_view text, size_t at);

// Whether a message that begins at `at` starts its own line. A progress bar leaves its line open for the next writer.
bool starts_a_line(std::string_view text, size_t at);

// Where the name of an exception's class begins, if one ends at `end`: "torch.cuda.OutOfMemoryError".
std::optional<size_t> exception_begin(std::string_view text, size_t end);
// Whether `text` is how Python ends a traceback, whatever the class is called: "a.b.Name: ..." or "TwoWords".
bool looks_raised(std::string_view text);
// Whether the text at `at` is quoted source code, in a traceback or a shell's trace, and so was not printed by it.
bool is_source_code(std::string_view text, size_t at);

}  // namespace trireme::diagnose
