#pragma once

// A branch on the Hub may move while a run is paused. Pins hold every model, tokenizer and data set that this process
// opens to the commit that the run first used. Threads may call these at once.

#include <map>
#include <string>
#include <string_view>

#include "store/hub/name.h"

namespace trireme {

// As a run's record keeps them among its fingerprints: "commit of owner/model@branch", and that commit.
using HubPins = std::map<std::string, std::string>;

// Starts from the pins among `fingerprints`. From now on a name with no pin gets one when it is first used.
void pin_hub_commits(const HubPins& fingerprints);
HubPins hub_pins();
// Back to how a process starts: every name follows its branch.
void unpin_hub_commits();

// `name`, at its pinned commit if it has one.
HubName pinned(HubName name);
void note_commit(const HubName& name, std::string_view commit);

}  // namespace trireme
