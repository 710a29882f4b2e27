#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "diagnose/explain/fragment_search.h"
#include "diagnose/explain/signatures.h"

namespace trireme::diagnose {

struct Match {
  const Signature* signature;
  Role role;
  int pattern;  // numbered over all signatures, in the order of their tables
  int begin;    // negative if it began in the line before; exact unless the spacing is unusual
  int end;
};

// Finds all signatures in a log's lines, which it is given in order.
class SignatureMatcher {
 public:
  SignatureMatcher();

  // The matches that end in `line`, in order of their ends. They last until the next call.
  std::span<const Match> find(std::string_view line);
  // The next line does not continue the last.
  void start_anew();

 private:
  struct Pattern {
    const Signature* signature;
    std::vector<int> leading;  // the fragments before the last
    int first_length;          // of its first fragment
    bool starts_line;
    bool ends_line;
  };
  struct Fragment {
    int length;
    bool is_word;
    bool ends_in_digit;
    int completes = -1;     // the pattern, if it ends one
    int64_t last_end = -1;  // in all text so far
  };

  // Fills patterns_ and fragments_, and returns the fragments' texts.
  std::vector<std::string> compile();
  void complete(int index, std::string_view line, int end);

  std::vector<Pattern> patterns_;
  std::vector<Fragment> fragments_;
  FragmentSearch search_;
  int64_t previous_begin_ = 0;
  int64_t line_begin_ = 0;
  int64_t line_end_ = 0;
  std::vector<Match> matches_;
};

}  // namespace trireme::diagnose
