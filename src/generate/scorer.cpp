#include "generate/scorer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "base/json_writer.h"
#include "base/pulse.h"
#include "base/strings.h"
#include "base/wording.h"
#include "generate/scorer_command.h"

namespace trireme {
namespace {

// The number that starts at a digit, with any sign and point before it, and with commas between its thousands.
double number_at(std::string_view text, size_t& at) {
  const auto is_digit_at = [&](size_t i) { return i < text.size() && is_digit(text[i]); };
  const bool is_fraction = at > 0 && text[at - 1] == '.' && (at < 2 || !is_letter(text[at - 2]));
  size_t start = at - (is_fraction ? 1 : 0);
  if (start > 0 && text[start - 1] == '$') --start;
  // In "10-5" or "B-52" the dash is no sign.
  const bool is_negative =
      start > 0 && text[start - 1] == '-' && (start < 2 || !(is_digit(text[start - 2]) || is_letter(text[start - 2])));
  std::string digits = is_fraction ? "." : "";
  for (bool has_point = is_fraction; at < text.size(); ++at) {
    if (text[at] == ',' && !has_point && is_digit_at(at + 1) && is_digit_at(at + 2) && is_digit_at(at + 3) &&
        !is_digit_at(at + 4))
      continue;
    if (!is_digit(text[at]) && (text[at] != '.' || !is_digit_at(at + 1) || std::exchange(has_point, true))) break;
    digits += text[at];
  }
  return (is_negative ? -1 : 1) * std::strtod(digits.c_str(), nullptr);
}

// The same, or else the fraction that starts there: "1/3", or "\frac{1}{3}" with any sign before it.
double value_at(std::string_view text, size_t& at) {
  const size_t brace = at - (at > 0 && text[at - 1] == '-' ? 1 : 0);
  const bool is_latex = text.substr(0, brace).ends_with("frac{");
  const size_t command = is_latex ? text.rfind('\\', brace) : std::string_view::npos;
  const double sign = command != std::string_view::npos && text.substr(0, command).ends_with('-') ? -1 : 1;
  const double number = number_at(text, at);
  const std::string_view bar = is_latex ? "}{" : "/";
  if (!text.substr(at).starts_with(bar) || at + bar.size() >= text.size() || !is_digit(text[at + bar.size()]))
    return number;
  at += bar.size();
  return sign * number / number_at(text, at);
}

// What the last "\boxed{" holds.
std::optional<std::string_view> boxed_in(std::string_view text) {
  constexpr std::string_view kBox = "\\boxed{";
  const size_t box = text.rfind(kBox);
  if (box == std::string_view::npos) return std::nullopt;
  text.remove_prefix(box + kBox.size());
  size_t end = 0;
  for (int depth = 1; end < text.size(); ++end) {
    depth += text[end] == '{' ? 1 : (text[end] == '}' ? -1 : 0);
    if (depth == 0) break;
  }
  return text.substr(0, end);
}

bool is_expression(std::string_view text) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  return has("\\sqrt") || has("\\pi") || (has("^") && !has("\\circ"));
}

// The first number after the last "####", the one number in the last "\boxed", and with neither the last of all. A box,
// or a text of one word, that holds any other expression has none.
std::optional<double> final_number(std::string_view text) {
  const size_t mark = text.rfind("####");
  const bool is_marked = mark != std::string_view::npos && mark + 1 > text.rfind("\\boxed{") + 1 &&
                         text.find_first_of("0123456789", mark) != std::string_view::npos;
  const std::optional<std::string_view> box = is_marked ? std::nullopt : boxed_in(text);
  text = is_marked ? text.substr(mark) : box.value_or(text);
  if ((box || stripped(text).find(' ') == std::string_view::npos) && is_expression(text)) return std::nullopt;
  std::optional<double> last;
  for (size_t at = 0; at < text.size() && !(is_marked && last);) {
    if (!is_digit(text[at])) {
      ++at;
    } else if (box && last) {
      return std::nullopt;
    } else {
      last = value_at(text, at);
    }
  }
  return last;
}

}  // namespace

class Scorer::Regex {
 public:
  Regex(const std::string& pattern, const std::string& place) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF, &error, &offset, nullptr));
    std::array<char, 200> message{};
    if (!code_) pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
    if (!code_) {
      throw InputError(place,
                       fmt::format("the regex '{}' is wrong at byte {}: {}", shorten(pattern), offset, message.data()),
                       "correct it; in YAML, single quotes keep its backslashes");
    }
    pcre2_pattern_info(code_.get(), PCRE2_INFO_CAPTURECOUNT, &groups_);
  }

  bool has_group() const { return groups_ > 0; }

  // The first group of the last match, or all of that. A search that PCRE2 gives up on has found nothing.
  std::optional<std::string_view> last_in(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
        pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
    const PCRE2_SIZE* spans = pcre2_get_ovector_pointer(match.get());
    const std::string owned(text);  // never a null pointer
    std::optional<std::string_view> last;
    for (size_t at = 0; at <= text.size(); at = std::max(at + 1, spans[1])) {
      if (pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(owned.data()), owned.size(), at, 0, match.get(),
                      nullptr) < 0)
        break;
      const PCRE2_SIZE* span = spans + (has_group() ? 2 : 0);
      if (span[0] != PCRE2_UNSET && (!last || spans[1] > spans[0])) last = text.substr(span[0], span[1] - span[0]);
    }
    return last;
  }

 private:
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
  uint32_t groups_ = 0;
};

std::string row_with_response(const Prompt& prompt, std::string_view response, bool has_ended) {
  JsonValue row = JsonValue::parse(prompt.row, nullptr, /*allow_exceptions=*/false);
  if (!row.is_object())
    row = JsonValue::object({{row.is_array() ? "messages" : "text", row.is_discarded() ? JsonValue() : row}});
  const bool is_generated = row.contains("response") &&
                            (row.value("finish", JsonValue()) == "eos" || row.value("finish", JsonValue()) == "length");
  for (const std::string name : {"response", "finish", "score"}) {
    const std::string kept = name == "response" && !row.contains("reference") ? "reference" : "input_" + name;
    if (!is_generated && row.contains(name)) row[kept] = JsonValue(row[name]);
  }
  row.erase("score");
  row["response"] = response;
  row["finish"] = has_ended ? "eos" : "length";
  return json_text(row);
}

Scorer::Scorer(ScorerSpec spec, std::string place) : spec_(std::move(spec)), place_(std::move(place)) {
  if (spec_.kind == ScorerSpec::Kind::kRegex) regex_ = std::make_unique<Regex>(spec_.regex, place_);
  if (spec_.kind == ScorerSpec::Kind::kCommand) require_program(spec_, place_);
}

Scorer::Scorer(Scorer&&) noexcept = default;
Scorer::~Scorer() = default;

void Scorer::check_answers(const SampleSet& samples, std::string_view name) const {
  if (spec_.kind == ScorerSpec::Kind::kCommand || (regex_ && !regex_->has_group())) return;
  const bool needs_number = spec_.kind == ScorerSpec::Kind::kFinalNumber;
  for (int64_t i = 0; i < samples.size(); ++i) {
    pulse::beat();
    const std::optional<Prompt> prompt = Prompt::of(samples[i]);
    if (!prompt || (needs_number ? final_number(prompt->answer).has_value() : !stripped(prompt->answer).empty()))
      continue;
    throw InputError(place_,
                     fmt::format("sample {} of {} has no {}: {}", i + 1, name,
                                 needs_number ? "plain number or fraction as its answer" : "answer",
                                 printable(shorten(prompt->row, 200))),
                     "give each row an 'answer', or name that column in data.columns.response; other expressions need "
                     "a command as their scorer");
  }
}

bool Scorer::is_right(std::string_view response, std::string_view answer) const {
  if (spec_.kind == ScorerSpec::Kind::kExact) return stripped(response) == stripped(answer);
  if (regex_) {
    const std::optional<std::string_view> found = regex_->last_in(response);
    return found && (!regex_->has_group() || stripped(*found) == stripped(regex_->last_in(answer).value_or(answer)));
  }
  const std::optional<double> number = final_number(response);
  const std::optional<double> wanted = final_number(answer);
  return number && wanted && std::abs(*number - *wanted) <= 1e-14 * std::abs(*wanted);
}

std::vector<double> Scorer::score(std::span<const Case> cases) const {
  std::vector<double> scores;
  if (spec_.kind != ScorerSpec::Kind::kCommand) {
    for (const Case& each : cases) scores.push_back(is_right(each.response, each.prompt.answer) ? 1 : 0);
    return scores;
  }
  std::string lines;
  for (const Case& each : cases) lines += row_with_response(each.prompt, each.response, each.has_ended) + "\n";
  return run_scorer_command(spec_, place_, lines, cases.size());
}

}  // namespace trireme
