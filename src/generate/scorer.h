#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/prompt.h"
#include "job/objective_section.h"

namespace trireme {

// The prompt's row with a reply as its `response`. A response that the row had becomes its `reference`.
std::string row_with_response(const Prompt& prompt, std::string_view response, bool has_ended);

// Gives replies their scores. The built-in scorers give 1 or 0.
class Scorer {
 public:
  struct Case {
    const Prompt& prompt;
    std::string_view response;
    bool has_ended;  // and was not cut short
  };

  // `place` is the key or flag that asks for it. A regex that does not compile, or a program that is not there, is an
  // InputError.
  Scorer(ScorerSpec spec, std::string place);
  Scorer(Scorer&&) noexcept;
  ~Scorer();

  // Throws an InputError if a sample of the set `name` lacks the answer that its replies would be held against.
  void check_answers(const SampleSet& samples, std::string_view name) const;
  // A command that fails, falls silent or writes anything but a finite number for each case is a RunError.
  std::vector<double> score(std::span<const Case> cases) const;

 private:
  class Regex;

  bool is_right(std::string_view response, std::string_view answer) const;

  ScorerSpec spec_;
  std::string place_;
  std::unique_ptr<Regex> regex_;
};

}  // namespace trireme
