#pragma once

// What a pass over the logs keeps, in bounded memory, for the verdict.

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "diagnose/explain/line_shape.h"
#include "diagnose/explain/signatures.h"

namespace trireme::diagnose {

struct Quote {
  int64_t line = 0;
  std::string text;  // empty if there is none; of a long line, a part
};

// A line that matched a signature.
struct Event {
  const Signature* signature = nullptr;
  Role role = Role::kLoggedError;
  std::string_view cause;
  int pattern = 0;
  Who who;

  int stream = 0;
  int64_t position = 0;  // in the stream's lines that are not empty
  int64_t steps = 0;     // how many the stream had shown before it

  Quote quote;
  size_t body = 0;  // where the launcher's prefix ends in the quote
  size_t at = 0;    // where the match begins in it
  Quote before;     // the line in which a wrapped message began
  Quote after;      // the next line, less its prefix
  Quote frame;      // the last frame of its traceback

  bool is_at_start_up = true;
  bool is_exception = false;
  bool ends_traceback = false;
  bool is_chained = false;  // raised while the exception before it was being handled
  bool is_warning = false;
  bool is_grave_warning = false;  // worded as a warning, but of a fault that few runs outlive
  bool is_handled = false;        // the program said that it goes on

  // From event_facts.h.
  std::optional<int> exit_code;  // negative for a signal
  std::optional<int> pid;
  bool is_death = false;  // a launcher or shell saw a signal end the process
  std::string own_fix;    // Trireme's errors bring their remedy
  // From follow_ons.h.
  bool is_follow_on = false;

  bool is_soft() const { return is_warning || is_handled; }
  bool is_sign() const { return role == Role::kSign || role == Role::kSignIfTensorParallel; }
  bool is_known() const { return role <= Role::kCauseEvenAsWarning || is_sign(); }
  bool needs_all_alive() const { return role == Role::kStartUpCause || role == Role::kLinkCause; }
  bool is_raised() const { return role == Role::kException || role == Role::kCrash; }
  bool is_unknown_error() const { return role >= Role::kSymptom && role <= Role::kLoggedError; }
};

using Events = std::vector<const Event*>;

// Lines that are in the order in which they came: a file, or a part of one that a launcher copied from a rank.
struct Stream {
  std::string file;
  Who who;  // of lines with no label
  std::vector<Event> events;
  int64_t lines = 0;
  int64_t steps = 0;  // lines that showed the training further on than the one before
  std::string last_step;
  bool has_trained = false;  // a lone line that counts steps may be a setting
  int64_t finished_at = -1;  // positions of the last such lines
  int64_t restarted_at = -1;
};

// What the logs say of the job as a whole.
struct JobShape {
  struct Member {
    int rank;  // kNobody if several processes have the id
    int of;    // the size of the communicator
  };

  int world_size = 0;
  bool has_several_hosts = false;
  bool has_node_launcher = false;  // so a Slurm task is not a rank
  bool has_peer_to_peer = false;
  bool has_tensor_parallelism = false;
  std::unordered_map<int, Member> by_pid;
};

struct Findings {
  std::deque<Stream> streams;
  JobShape job;
  int64_t kept_bytes = 0;  // in all events
};

}  // namespace trireme::diagnose
