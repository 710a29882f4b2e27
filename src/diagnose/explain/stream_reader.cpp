#include "diagnose/explain/stream_reader.h"

#include <algorithm>
#include <utility>

#include "diagnose/explain/job_shape.h"

namespace trireme::diagnose {
namespace {

constexpr size_t kLongestQuote = 1000;
constexpr size_t kLongestNeighbour = 400;
constexpr int64_t kLongestEntry = 200;  // in lines
constexpr int64_t kLongestReport = 16;
constexpr int kLeastRepeats = 3;
constexpr int kMostEventsInALine = 16;

// How many lines may follow what a run was doing, for that still to be its last word.
int64_t reach_of(Role activity) { return activity == Role::kFirstCollective ? 5 : 12; }

}  // namespace

StreamReader::StreamReader(Findings& findings, const std::string& file, const Who& who)
    : findings_(findings),
      index_(static_cast<int>(findings.streams.size())),
      stream_(findings.streams.emplace_back(Stream{.file = file, .who = who})),
      store_(findings, stream_) {}

void StreamReader::read(const MarkedLine& line, const LineReader& reader) {
  const int64_t position = ++stream_.lines;
  if (line.roles.has(Role::kRemedy)) return attach_remedy(line);
  const bool is_plain = line.matches.empty() && !failures_.is_in_traceback(position);
  const auto failure = is_plain ? std::nullopt : failures_.read(line, position, findings_.job);
  complete_last_events(line, failure.has_value());
  if (is_plain) return;

  read_job_shape(line, findings_.job);
  follow_entries(line);
  follow_progress(line, failure.has_value());
  if (line.roles.has(Role::kTraceback)) keep_activity();
  if (line.roles.has(Role::kFrame)) steps_at_frame_ = stream_.steps;
  if (!failure) follow_finish(line);
  // A timeout may land in the line of the slow rank's progress bar.
  if (!failure || (failure->match.role == Role::kTimeout && line.has_before(Role::kSoloWork, failure->match.begin)))
    follow_activity(line);
  if (failure) record(line, reader, *failure);
}

void StreamReader::finish() {
  keep_activity();
  keep_cut_off_traceback();
  for (Streak& streak : streaks_) {
    if (streak.repeats >= kLeastRepeats && !is_broken(streak)) store_.add(std::move(streak.first));
  }
}

// Its exception is missing, or has a name that looks like none. Its last frame is then all that can be shown.
void StreamReader::keep_cut_off_traceback() {
  if (!failures_.is_cut_off(stream_.lines) || failures_.last_frame().text.empty() || steps_at_frame_ != stream_.steps)
    return;
  const Quote& frame = failures_.last_frame();
  const MarkedLine line{.text = frame.text, .number = frame.line, .prefix = read_prefix(frame.text)};
  Event event{.is_exception = true, .ends_traceback = true};
  fill(event, line, {exception_signature(), Role::kException, -1});
  store_.add(std::move(event));
}

// A message may go on in the next line, and a program may say there that it carries on.
void StreamReader::complete_last_events(const MarkedLine& line, bool is_failure) {
  for (auto event = stream_.events.rbegin(); event != stream_.events.rend(); ++event) {
    const int64_t distance = stream_.lines - event->position;
    if (distance > 2) return;
    if (distance == 1) event->after = {line.number, std::string(line.body.substr(0, kLongestNeighbour))};
    const bool is_same_rank = line.prefix.who.rank == kNobody || line.prefix.who.rank == event->who.rank;
    const bool is_error = event->role == Role::kCause || event->role >= Role::kSymptom;
    if (is_error && is_same_rank && !is_failure && line.roles.has(Role::kHandled) && !line.roles.has(Role::kHarmless))
      event->is_handled = true;
  }
}

// Trireme prints "error: ...", perhaps some lines of detail, and "fix: ...". One line may make several events.
void StreamReader::attach_remedy(const MarkedLine& line) {
  std::optional<int64_t> error_at;
  for (auto event = stream_.events.rbegin(); event != stream_.events.rend(); ++event) {
    if (stream_.lines - event->position > kLongestReport || error_at.value_or(event->position) != event->position)
      return;
    if (event->quote.text.find("error: ") != event->body || !event->own_fix.empty()) continue;
    event->own_fix = line.body.substr(std::min(line.body.find(':') + 2, line.body.size()), kLongestNeighbour);
    event->is_handled = false;
    if (event->role == Role::kLoggedError) event->role = Role::kException;
    error_at = event->position;
  }
}

// torchrun's "rank : 13 (local_rank: 5)", and the "-- Process 5 terminated" of torch.multiprocessing.
void StreamReader::follow_entries(const MarkedLine& line) {
  if (!line.roles.has(Role::kEntry)) return;
  const Match& match = *std::ranges::find(line.matches, Role::kEntry, &Match::role);
  const auto number = number_before(line.body, std::max(match.begin, 0));
  const bool is_spawned = line.body.starts_with("-- Process");
  if (!number || (!is_spawned && line.body.find("rank  ") == std::string_view::npos)) return;
  entry_ = is_spawned ? Who{.local_rank = *number} : Who{.rank = *number};
  entry_at_ = stream_.lines;
}

void StreamReader::follow_progress(const MarkedLine& line, bool is_failure) {
  if (line.roles.has(Role::kJoined) && activity_.role == Role::kJoining) activity_.signature = nullptr;
  if (line.roles.has(Role::kRestarted)) stream_.restarted_at = stream_.lines;
  if (is_failure && !line.roles.has(Role::kBar)) return;  // "failed at step 12" is no step
  // Nor is a line of source code, or the last step that a tracker repeats as it shuts down.
  if (line.roles.has(Role::kTracker) || line.roles.has(Role::kFrame)) return;

  const ProgressReader::Reading reading = progress_.read(line);
  const bool is_repeat = line.roles.has(Role::kEveryStep) || line.roles.has(Role::kMostSteps);
  if (reading.advances || is_repeat) {
    ++stream_.steps;
    stream_.last_step = line.body.substr(0, 64);
    stream_.has_trained |= reading.has_finite_loss || stream_.steps > 2;
    if (std::exchange(may_go_on_, false)) stream_.finished_at = -1;
    activity_.signature = nullptr;
    entry_ = {};
  }
  if (reading.has_finite_loss && !is_repeat && !line.roles.has(Role::kBar) && !line.roles.has(Role::kFinished))
    ++losses_;
  for (const Role role : {Role::kEveryStep, Role::kMostSteps}) {
    if (line.roles.has(role)) follow_streak(line, *std::ranges::find(line.matches, role, &Match::role));
  }
}

void StreamReader::follow_finish(const MarkedLine& line) {
  const bool is_sure = line.roles.has(Role::kFinished);
  if ((!is_sure && !line.roles.has(Role::kSaysDone)) || is_source_code(line.body, line.body.size())) return;
  const Event* last = stream_.events.empty() ? nullptr : &stream_.events.back();
  const bool follows_failure = last != nullptr && last->steps == stream_.steps && !last->is_soft() &&
                               stream_.lines - last->position <= kLongestReport;
  if (!is_sure && (stream_.steps == 0 || follows_failure)) return;
  may_go_on_ = !is_sure && (may_go_on_ || stream_.finished_at < 0);
  stream_.finished_at = stream_.lines;
}

bool StreamReader::is_broken(const Streak& streak) const {
  return losses_ - streak.losses > (streak.first.role == Role::kEveryStep ? 0 : 3);
}

void StreamReader::follow_streak(const MarkedLine& line, const Match& match) {
  Streak& streak = streaks_[match.role == Role::kEveryStep ? 0 : 1];
  if (streak.repeats == 0 || is_broken(streak)) {
    fill(streak.first, line, match);
    streak.repeats = 0;
  }
  streak.repeats = std::min(streak.repeats + 1, kLeastRepeats);
  streak.losses = losses_;
}

void StreamReader::follow_activity(const MarkedLine& line) {
  if (line.roles.has(Role::kFrame)) return;
  for (const Role role : {Role::kJoining, Role::kFirstCollective, Role::kSoloWork}) {
    if (!line.roles.has(role)) continue;
    // NCCL sets up a new communicator for the very barrier at which the others wait.
    const bool hides_work = role == Role::kFirstCollective && activity_.signature != nullptr &&
                            activity_.role == Role::kSoloWork && stream_.steps > 0;
    if (!hides_work) fill(activity_, line, *std::ranges::find(line.matches, role, &Match::role));
    return;
  }
}

void StreamReader::keep_activity() {
  if (activity_.signature == nullptr) return;
  const Match match{activity_.signature, activity_.role, activity_.pattern};
  if (stream_.lines - activity_.position <= reach_of(activity_.role) && store_.admits(match, activity_.who))
    store_.add(Event(activity_));
  activity_.signature = nullptr;
}

Who StreamReader::author_of(const MarkedLine& line, const Match& match) const {
  Who who = line.prefix.who;
  who.rank = last_rank_label(line.body.substr(0, std::max(match.begin, 0))).value_or(who.rank);
  const bool is_in_entry = stream_.lines - entry_at_ <= kLongestEntry &&
                           (entry_.local_rank != kNobody || (entry_.rank != kNobody && line.body.starts_with(' ')));
  const Who& usual = is_in_entry ? entry_ : stream_.who;
  if (who.rank == kNobody) who.rank = usual.rank;
  if (who.local_rank == kNobody) who.local_rank = usual.local_rank;
  if (who.task == kNobody) who.task = usual.task;
  return who;
}

void StreamReader::fill(Event& event, const MarkedLine& line, const Match& match) const {
  event.signature = match.signature;
  event.role = match.role;
  event.cause = match.signature->cause;
  event.pattern = match.pattern;
  event.who = author_of(line, match);
  event.stream = index_;
  event.position = stream_.lines;
  event.steps = stream_.steps;
  event.is_at_start_up = !stream_.has_trained;

  const size_t begin = line.prefix.size + std::max(match.begin, 0);
  const bool is_far = line.text.size() > kLongestQuote && begin > kLongestQuote / 2;
  const size_t first = is_far ? begin - kLongestNeighbour : 0;
  event.quote.line = line.number;
  event.quote.text = line.text.substr(first, kLongestQuote);
  event.body = is_far ? 0 : line.prefix.size;
  event.at = begin - first;
}

// Ranks that write into one line each get an event.
void StreamReader::record(const MarkedLine& line, const LineReader& reader, const Failure& failure) {
  if (failure.match.role != Role::kLoggedError && !failure.is_warning) keep_activity();
  const auto add = [&](const Match& match) {
    if (!store_.admits(match, author_of(line, match))) return;
    Event event{.is_exception = failure.is_exception,
                .ends_traceback = failure.ends_traceback,
                .is_chained = failure.is_chained,
                .is_warning = failure.is_warning,
                .is_grave_warning = failure.is_grave_warning,
                .is_handled = failure.is_handled};
    fill(event, line, match);
    if (match.begin < 0) {
      const std::string_view previous = reader.previous();
      event.before = {reader.previous_number(), std::string(previous.substr(0, kLongestQuote))};
      if (event.who == Who{}) event.who = read_prefix(previous).who;
    }
    if (const Quote* frame = failure.ends_traceback ? failures_.frame_of(line.prefix.who) : nullptr)
      event.frame = *frame;
    store_.add(std::move(event));
  };
  add(failure.match);
  if (failure.ends_traceback) entry_.local_rank = kNobody;
  int count = 0;
  for (const Match& match : line.matches) {
    if (match.pattern == failure.match.pattern && match.end > failure.match.end && ++count < kMostEventsInALine)
      add(match);
  }
}

}  // namespace trireme::diagnose
