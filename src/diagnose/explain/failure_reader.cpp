#include "diagnose/explain/failure_reader.h"

#include <algorithm>
#include <tuple>

#include "base/strings.h"

namespace trireme::diagnose {
namespace {

constexpr size_t kLongestFrameQuote = 300;
constexpr int kMostTries = 8;  // an endless line may hold thousands of near misses

// "ERROR" but not "ERROR_FILE"; and "error" only as a column, as in Trireme's own logs.
bool is_level(std::string_view body, const Match& match) {
  if (body.substr(0, match.end).ends_with("error"))
    return body.substr(match.end).starts_with("   ") && number_before(body, match.begin);
  if (match.end == std::ssize(body) || !is_letter(body[match.end - 1])) return true;
  return !is_letter(body[match.end]) && body[match.end] != '_';
}

// Exceptions are found apart, since their names need checking.
const Match* gravest_match(const MarkedLine& line, const JobShape& job) {
  const Match* best = nullptr;
  for (const Match& match : line.matches) {
    if (!is_failure(match.role) || match.role == Role::kException) continue;
    if (match.role == Role::kSignIfTensorParallel && !job.has_tensor_parallelism) continue;
    if (match.role == Role::kPeerLost && line.roles.has(Role::kPythonSocket)) continue;
    if (match.role == Role::kLoggedError && !is_level(line.body, match)) continue;
    if (best == nullptr || std::tie(match.role, match.pattern) < std::tie(best->role, best->pattern)) best = &match;
  }
  return best;
}

// A level such as WARNING before these is how their programs always print them.
bool ignores_tone(Role role) {
  return role == Role::kCauseEvenAsWarning || role == Role::kStopFromOutside || role == Role::kExit ||
         role == Role::kCancelled || role == Role::kSignalled || role == Role::kTeardown;
}

// A progress bar leaves its line open for whoever writes next.
bool is_in_warning(const MarkedLine& line, int at) {
  return line.has_before(Role::kWarning, at) && !line.roles.has(Role::kNoWarning) &&
         !line.has_before(Role::kLoggedError, at) && !line.has_before(Role::kBar, at);
}

}  // namespace

const Signature* exception_signature() {
  static const Signature* const kSignature =
      &*std::ranges::find(aftermath_signatures(), Role::kException, &Signature::role);
  return kSignature;
}

void FailureReader::follow_traceback(const MarkedLine& line, int64_t position) {
  if (line.roles.has(Role::kHandled) && !line.roles.has(Role::kHarmless)) handled_at_ = position;
  if (line.roles.has(Role::kIgnored)) ignored_at_ = position;
  if (line.roles.has(Role::kChained)) chained_at_ = position;
  if (line.roles.has(Role::kTraceback)) {
    is_chained_ = position - chained_at_ <= 2;
    is_handled_ = position - handled_at_ <= 1 || (is_chained_ && is_handled_);
    is_ignored_ = position - ignored_at_ <= 2 || (is_chained_ && is_ignored_);
    traceback_at_ = position;
    has_raised_ = false;
    frame_.text.clear();
  }
  if (line.roles.has(Role::kFrame)) {
    traceback_at_ = position;
    frame_.line = line.number;
    frame_.text = line.text.substr(0, kLongestFrameQuote);
    frame_who_ = line.prefix.who;
  }
  if (line.body.starts_with("│") && is_in_traceback(position)) traceback_at_ = position;
}

std::optional<int> FailureReader::find_exception(const MarkedLine& line, int64_t position) const {
  if (line.roles.has(Role::kException)) {
    int tries = 0;
    for (const Match& match : line.matches) {
      if (match.role != Role::kException || ++tries > kMostTries) continue;
      if (const auto begin = exception_begin(line.body, match.end)) return static_cast<int>(*begin);
    }
  }
  if (position - traceback_at_ <= 4 && looks_raised(line.body)) return 0;
  return std::nullopt;
}

std::optional<Failure> FailureReader::read(const MarkedLine& line, int64_t position, const JobShape& job) {
  follow_traceback(line, position);
  const Match* best = gravest_match(line, job);
  const std::optional<int> exception = find_exception(line, position);
  if (best == nullptr && !exception) return std::nullopt;

  has_raised_ |= exception.has_value() || (best->role != Role::kLoggedError && !line.body.starts_with(' '));
  Failure failure{};
  failure.ends_traceback = exception && is_in_traceback(position);
  // With no traceback, a class's name in mid-line is only something that a program logged.
  failure.is_exception = failure.ends_traceback || (exception && starts_a_line(line.body, *exception));
  if (best != nullptr && (best->role < Role::kException || !exception)) {
    failure.match = *best;
  } else {
    const Role role = failure.is_exception ? Role::kException : Role::kLoggedError;
    failure.match = {exception_signature(), role, -1, *exception, *exception};
  }
  const Match& match = failure.match;
  if (is_source_code(line.body, std::max(match.begin, 0))) return std::nullopt;

  const int begin = exception ? std::min(*exception, match.begin) : match.begin;
  if (!ignores_tone(match.role)) {
    if (!failure.ends_traceback && line.has_before(Role::kHedge, begin)) return std::nullopt;
    failure.is_warning = !failure.ends_traceback && is_in_warning(line, begin);
    // An exception's own message may advise retrying.
    failure.is_handled = failure.ends_traceback ? is_handled_ || is_ignored_ || line.has_before(Role::kHandled, begin)
                                                : line.roles.has(Role::kHandled);
  }
  failure.is_grave_warning =
      match.role == Role::kCauseEvenAsWarning && !failure.ends_traceback && is_in_warning(line, begin);
  failure.is_chained = failure.ends_traceback && is_chained_;
  const bool is_ignored = line.roles.has(Role::kIgnored) || (failure.ends_traceback && is_ignored_);
  if (match.role >= Role::kSymptom && is_ignored) return std::nullopt;
  if (match.role == Role::kLoggedError && failure.is_warning) return std::nullopt;
  if (line.roles.has(Role::kHarmless) && (match.role == Role::kLoggedError || failure.is_warning)) return std::nullopt;
  return failure;
}

}  // namespace trireme::diagnose
