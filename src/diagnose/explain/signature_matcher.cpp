#include "diagnose/explain/signature_matcher.h"

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "diagnose/explain/line_shape.h"

namespace trireme::diagnose {
namespace {

constexpr std::string_view kGap = " ... ";
constexpr size_t kLongestShortWord = 9;

std::vector<std::string_view> split_at_gaps(std::string_view pattern) {
  std::vector<std::string_view> parts;
  for (size_t gap = 0; (gap = pattern.find(kGap)) != std::string_view::npos; pattern.remove_prefix(gap + kGap.size()))
    parts.push_back(pattern.substr(0, gap));
  parts.push_back(pattern);
  return parts;
}

bool starts_a_word(std::string_view line, int begin) {
  return begin >= 0 && is_letter(line[begin]) && (begin == 0 || !is_letter(line[begin - 1]));
}

}  // namespace

SignatureMatcher::SignatureMatcher() : search_(compile()) {}

std::vector<std::string> SignatureMatcher::compile() {
  std::vector<std::string> texts;
  const auto number_of = [&](std::string_view text, bool stands_alone) {
    const bool is_word = stands_alone && text.size() <= kLongestShortWord && std::ranges::all_of(text, is_letter);
    texts.emplace_back(text);
    fragments_.push_back({static_cast<int>(text.size()), is_word, is_digit(text.back())});
    return static_cast<int>(texts.size()) - 1;
  };
  for (const auto table : {cause_signatures(), own_signatures(), aftermath_signatures(), context_signatures()}) {
    for (const Signature& signature : table) {
      for (std::string_view text : signature.patterns) {
        Pattern pattern{
            .signature = &signature, .starts_line = text.starts_with('^'), .ends_line = text.ends_with('$')};
        text = text.substr(pattern.starts_line ? 1 : 0);
        text.remove_suffix(pattern.ends_line ? 1 : 0);
        const std::vector<std::string_view> parts = split_at_gaps(text);
        pattern.first_length = static_cast<int>(parts.front().size());
        for (size_t i = 0; i + 1 < parts.size(); ++i) pattern.leading.push_back(number_of(parts[i], false));
        const int last = number_of(parts.back(), parts.size() == 1 && !pattern.ends_line);
        fragments_[last].completes = static_cast<int>(patterns_.size());
        patterns_.push_back(std::move(pattern));
      }
    }
  }
  return texts;
}

void SignatureMatcher::start_anew() {
  search_.start_anew();
  line_begin_ = ++line_end_;
}

std::span<const Match> SignatureMatcher::find(std::string_view line) {
  matches_.clear();
  previous_begin_ = std::exchange(line_begin_, line_end_);
  line_end_ += std::ssize(line);
  for (const FragmentSearch::Hit& hit : search_.find(line)) {
    Fragment& fragment = fragments_[hit.fragment];
    if (fragment.is_word && !starts_a_word(line, hit.end - fragment.length)) continue;
    if (fragment.ends_in_digit && hit.end < std::ssize(line) && is_digit(line[hit.end])) continue;
    fragment.last_end = line_begin_ + hit.end;
    if (fragment.completes >= 0) complete(fragment.completes, line, hit.end);
  }
  return matches_;
}

void SignatureMatcher::complete(int index, std::string_view line, int end) {
  const Pattern& pattern = patterns_[index];
  for (const int fragment : pattern.leading) {
    if (fragments_[fragment].last_end <= previous_begin_) return;
  }
  const int64_t first_end = pattern.leading.empty() ? end : fragments_[pattern.leading[0]].last_end - line_begin_;
  const int begin = static_cast<int>(first_end) - pattern.first_length;
  if (pattern.starts_line && (begin < 0 || !starts_a_line(line, begin))) return;
  if (pattern.ends_line && line.find_first_not_of(" .", end) != std::string_view::npos) return;
  matches_.push_back({pattern.signature, pattern.signature->role, index, begin, end});
}

}  // namespace trireme::diagnose
