#include "data/rows/class_labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "base/strings.h"
#include "base/wording.h"
#include "data/rows/row.h"

namespace trireme {
namespace {

std::optional<double> label_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool is_whole_text = error == std::errc() && end == text.data() + text.size();
  return is_whole_text && std::abs(value) < 1e30 ? std::optional(value) : std::nullopt;
}

// A table may write the class 1 as "1.0".
std::string plain_label(const std::string& label) {
  const std::string_view text = stripped(label);
  const std::optional<double> number = label_number(text);
  return number && *number == std::floor(*number) && text.find('.') != std::string_view::npos
             ? fmt::format("{:.0f}", *number)
             : std::string(text);
}

bool is_share(const std::string& label) {
  const double number = label_number(stripped(label)).value_or(-1);
  return number >= 0 && number <= 1;
}

}  // namespace

ClassLabels::ClassLabels(LabelForm form, std::vector<std::string> names) : form_(form), names_(std::move(names)) {
  for (int32_t i = 0; const std::string& name : names_) {
    by_name_.emplace(name, i);
    by_lower_case_.emplace(lower_case(name), i++);
  }
}

std::optional<int32_t> ClassLabels::find(const std::string& label) const {
  const std::string plain = plain_label(label);
  if (const auto found = by_name_.find(plain); found != by_name_.end()) return found->second;
  if (const auto found = by_lower_case_.find(lower_case(plain)); found != by_lower_case_.end()) return found->second;
  // Among classes that are named by numbers, any other number is a slip.
  const std::optional<int64_t> number = std::ranges::any_of(names_, is_digits) ? std::nullopt : parse_count(plain);
  return number && *number < std::ssize(names_) ? std::optional(static_cast<int32_t>(*number)) : std::nullopt;
}

std::vector<int32_t> ClassLabels::words(const RowLabel& label) const {
  std::vector<int32_t> words;
  const auto add = [&](int32_t index, double value) {
    if (value != 0) words.insert(words.end(), {index, std::bit_cast<int32_t>(static_cast<float>(value))});
  };
  const bool has_one_each = label.items.size() == names_.size();
  if (form_ == LabelForm::kNumbers ? !has_one_each : form_ == LabelForm::kSingle && label.items.size() != 1) {
    throw BadRow{fmt::format("the label has {}, and each row needs {}", count_of(std::ssize(label.items), "value"),
                             form_ == LabelForm::kNumbers ? names_.size() : 1),
                 "correct the row, or set objective.loss to multi_label"};
  }
  const bool is_vector = form_ == LabelForm::kNumbers ||
                         (form_ == LabelForm::kMultiple && has_one_each && std::ranges::all_of(label.items, is_share));
  for (int32_t i = 0; const std::string& item : label.items) {
    const std::optional<double> number = label_number(stripped(item));
    const std::optional<int32_t> index = is_vector ? i++ : find(item);
    if (is_vector && !number) {
      throw BadRow{fmt::format("the label '{}' is not a number", printable(shorten(item))),
                   "correct the row, or set objective.loss to single_label"};
    }
    if (!index) {
      throw BadRow{fmt::format("the label '{}' is not among the classes, {}", printable(shorten(item)),
                               printable(list_of(names_))),
                   "correct the row, or list all classes in objective.labels"};
    }
    add(*index, is_vector ? *number : 1);
  }
  return words;
}

void LabelSurvey::add(const RowLabel& label) {
  ++rows;
  has_lists |= label.is_list;
  lengths.insert(label.items.size());
  for (const std::string& item : label.items) {
    const std::optional<double> number = label_number(stripped(item));
    has_words |= !number;
    has_fractions |= number && *number != std::floor(*number);
    is_within_0_and_1 &= is_share(item);
    if (labels.size() <= ClassLabels::kMostClasses) labels.insert(plain_label(item));
  }
}

LabelForm LabelSurvey::likely_form() const {
  if (has_fractions && !has_words && !(has_lists && is_within_0_and_1)) return LabelForm::kNumbers;
  return has_lists ? LabelForm::kMultiple : LabelForm::kSingle;
}

bool LabelSurvey::has_vectors(LabelForm form) const {
  return form == LabelForm::kNumbers ||
         (form == LabelForm::kMultiple && is_within_0_and_1 && lengths.size() == 1 && *lengths.begin() > 1);
}

std::vector<std::string> LabelSurvey::sorted_labels() const {
  std::vector<std::string> sorted(labels.begin(), labels.end());
  if (!has_words) std::ranges::stable_sort(sorted, {}, [](const std::string& label) { return *label_number(label); });
  return sorted;
}

}  // namespace trireme
