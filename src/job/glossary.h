#pragma once

// Other trainers' words for what a job's keys do. docs/glossary.md shows this table.

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace trireme {

struct GlossaryEntry {
  std::string_view idea;
  std::string_view their_keys;  // apart by spaces
  std::string_view key;
  std::string_view note;
};

std::span<const GlossaryEntry> glossary();

// The remedy for a key or a flag that is another trainer's, in any letter case and with dashes or underscores.
std::optional<std::string> remedy_for_foreign_key(std::string_view name);

}  // namespace trireme
