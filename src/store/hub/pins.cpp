#include "store/hub/pins.h"

#include <mutex>
#include <optional>

#include "base/log.h"

namespace trireme {
namespace {

constexpr std::string_view kPrefix = "commit of ";

struct State {
  std::mutex mutex;
  std::optional<HubPins> pins;
};

State& state() {
  static State instance;
  return instance;
}

std::string pin_key(const HubName& name) { return std::string(kPrefix) + name.shown(); }

}  // namespace

void pin_hub_commits(const HubPins& fingerprints) {
  const std::scoped_lock lock(state().mutex);
  HubPins& pins = state().pins.emplace();
  for (const auto& [key, commit] : fingerprints) {
    if (!key.starts_with(kPrefix) || !is_commit(commit)) continue;
    pins[key] = commit;
    log::info("{} stays at the commit that the run began with, {}", key.substr(kPrefix.size()), commit.substr(0, 12));
  }
}

HubPins hub_pins() {
  const std::scoped_lock lock(state().mutex);
  return state().pins.value_or(HubPins());
}

void unpin_hub_commits() {
  const std::scoped_lock lock(state().mutex);
  state().pins.reset();
}

HubName pinned(HubName name) {
  const HubPins pins = hub_pins();
  if (const auto found = pins.find(pin_key(name)); found != pins.end()) name.revision = found->second;
  return name;
}

void note_commit(const HubName& name, std::string_view commit) {
  const std::scoped_lock lock(state().mutex);
  if (state().pins && !is_commit(name.revision)) state().pins->try_emplace(pin_key(name), commit);
}

}  // namespace trireme
