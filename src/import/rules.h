#pragma once

#include <span>
#include <string_view>

namespace trireme::import {

enum class Fate {
  kTranslated,  // the importer reads it; one that it leaves unread is refused
  kNoEffect,    // it cannot change the training
  kRefused,     // unless it is null, empty or one of `harmless`
};

// What becomes of some of a tool's keys. The tables of docs/migrating.md are made from these.
struct KeyRule {
  Fate fate;
  // Paths apart by spaces. `*` is any one name or list item, and `a.{b,c}` is a.b and a.c. A rule also covers what
  // lies under its keys, unless other rules name keys there. The first rule for a path counts.
  std::string_view keys;
  std::string_view note;      // what it becomes; why it has no effect; or why it is refused, as a clause
  std::string_view harmless;  // apart by spaces, as "false 0"
  std::string_view remedy;    // of a refusal; "remove it" if empty
};

using KeyRules = std::span<const KeyRule>;

}  // namespace trireme::import
