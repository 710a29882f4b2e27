#pragma once

// The labels of rows to classify.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace trireme {

// A row's label, as it is written.
struct RowLabel {
  std::vector<std::string> items;
  bool is_list = false;
};

enum class LabelForm { kSingle, kMultiple, kNumbers };

// The classes of a job. A label is a class's name, in any case, or else its number from 0. With several labels for a
// row, it is a list of those, or a 0 or 1 for each class.
class ClassLabels {
 public:
  static constexpr size_t kMostClasses = 1 << 16;

  ClassLabels() = default;
  ClassLabels(LabelForm form, std::vector<std::string> names);

  LabelForm form() const { return form_; }
  const std::vector<std::string>& names() const { return names_; }
  std::optional<int32_t> find(const std::string& label) const;

  // As a sample's extra words: each class whose label is not 0, followed by that label's bits. Throws BadRow.
  std::vector<int32_t> words(const RowLabel& label) const;

 private:
  LabelForm form_ = LabelForm::kSingle;
  std::vector<std::string> names_;
  std::map<std::string, int32_t> by_name_;
  std::map<std::string, int32_t> by_lower_case_;
};

// What the labels of some rows have been.
struct LabelSurvey {
  void add(const RowLabel& label);
  LabelForm likely_form() const;
  // Whether each row has a number for each class.
  bool has_vectors(LabelForm form) const;
  // Its labels in their order, as numbers if all are.
  std::vector<std::string> sorted_labels() const;

  int64_t rows = 0;
  std::set<std::string> labels;  // up to one more than kMostClasses
  std::set<size_t> lengths;
  bool has_lists = false;
  bool has_words = false;
  bool has_fractions = false;
  bool is_within_0_and_1 = true;
};

}  // namespace trireme
