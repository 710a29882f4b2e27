#include "text/steps/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <limits>
#include <new>
#include <optional>

#include "base/error.h"
#include "text/steps/regex_dialect.h"
#include "text/steps/unicode.h"
#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string reason_of(int status) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(status, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// What a thread needs to run a regex.
struct Matcher {
  // The limit on steps grows with the text, since even a sound pattern goes back over a long run of spaces.
  static Matcher& for_text(size_t size) {
    thread_local Matcher matcher;
    if (!matcher.data || !matcher.context) throw std::bad_alloc();
    const size_t steps = std::min<size_t>(10'000'000 + 8 * size, std::numeric_limits<int32_t>::max());
    pcre2_set_match_limit(matcher.context.get(), static_cast<uint32_t>(steps));
    return matcher;
  }

  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data{pcre2_match_data_create(1, nullptr),
                                                                           pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context{pcre2_match_context_create(nullptr),
                                                                                    pcre2_match_context_free};
};

}  // namespace

class Pattern::Regex {
 public:
  Regex(std::string_view source, std::string place) : place_(std::move(place)) {
    const std::string translated = "(*LF)" + to_pcre2_dialect(source, place_);
    int status = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(code_units(translated), translated.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE,
                              &status, &offset, nullptr));
    if (!code_) {
      throw InputError(place_, "cannot compile the regex: " + reason_of(status),
                       "correct the pattern; \\p{...} takes a script or a short category such as Lu");
    }
    is_jitted_ = pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE) == 0;
  }

  template <class Function>
  void for_each(std::string_view text, const Function& found) const {
    std::string storage;
    const std::string_view subject = unicode::with_settled_categories(text, storage);
    Matcher& matcher = Matcher::for_text(text.size());
    size_t last_end = std::string_view::npos;
    for (size_t from = 0; from <= text.size();) {
      const std::optional<TextSpan> match = find(subject, from, matcher);
      if (!match) break;
      if (match->end != last_end) found(*match);
      from = last_end = match->end;
      if (match->begin == match->end) from += from < text.size() ? utf8::character_at(text, from).size : 1;
    }
  }

 private:
  std::optional<TextSpan> find(std::string_view text, size_t from, Matcher& matcher) const {
    pcre2_match_data* data = matcher.data.get();
    pcre2_match_context* context = matcher.context.get();
    int status = 0;
    if (is_jitted_) status = pcre2_jit_match(code_.get(), code_units(text), text.size(), from, 0, data, context);
    // The interpreter backtracks on the heap, so it can finish what overflows the compiled code's small stack.
    if (!is_jitted_ || status == PCRE2_ERROR_JIT_STACKLIMIT) {
      status = pcre2_match(code_.get(), code_units(text), text.size(), from, PCRE2_NO_JIT | PCRE2_NO_UTF_CHECK, data,
                           context);
    }
    if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (status < 0) {
      throw InputError(place_,
                       fmt::format("the regex gave up on a text of {} bytes: {}", text.size(), reason_of(status)),
                       "split the text, or use a pattern that backtracks less");
    }
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data);
    return TextSpan{bounds[0], bounds[1]};
  }

  std::string place_;
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
  bool is_jitted_ = false;
};

Pattern Pattern::literal(std::string text) {
  if (text.empty()) return regex("", "");  // it matches between characters, not between bytes
  Pattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

Pattern Pattern::regex(std::string_view source, std::string place) {
  Pattern pattern;
  pattern.regex_ = std::make_shared<const Regex>(source, std::move(place));
  return pattern;
}

Pattern Pattern::read(const Json& json) {
  if (const Json source = json["Regex"]) return regex(source.string(), source.place());
  return literal(json["String"].string());
}

template <class Function>
void Pattern::for_each(std::string_view text, const Function& found) const {
  if (text.empty()) return;
  if (regex_) return regex_->for_each(text, found);
  for (size_t at = text.find(literal_); at != std::string_view::npos; at = text.find(literal_, at + literal_.size())) {
    found(TextSpan{at, at + literal_.size()});
  }
}

void Pattern::find_all(std::string_view text, std::vector<TextSpan>& matches) const {
  matches.clear();
  for_each(text, [&](TextSpan match) { matches.push_back(match); });
}

void Pattern::replace_all(TextSpan span, std::string_view replacement, Rewriter& text) const {
  for_each(span.of(text.input()), [&](TextSpan match) {
    text.replace({span.begin + match.begin, span.begin + match.end}, replacement);
  });
}

}  // namespace trireme::tokenization
