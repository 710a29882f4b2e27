#pragma once

// What the few events that were kept say in their text: ranks and statuses.

#include <optional>
#include <string_view>

#include "diagnose/explain/findings.h"
#include "diagnose/explain/regex.h"

namespace trireme::diagnose {

// Gives each event its global rank where the logs determine it, and each report of an exit its status and meaning.
void interpret_events(Findings& findings);

// An event's message, joined again if it was wrapped.
class Message {
 public:
  explicit Message(const Event& event);

  // A match may run on into the next line, but not begin there. It refers to this object.
  std::optional<Regex::Groups> find(const Regex& regex) const { return regex.find(text_, own_size_); }
  // The same, from `lead` bytes before the signature: in a line that several ranks wrote, this rank's part.
  std::optional<Regex::Groups> find_near(const Regex& regex, size_t lead) const;

 private:
  std::string text_;
  size_t own_size_;
  size_t at_;
};

}  // namespace trireme::diagnose
