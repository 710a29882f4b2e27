#pragma once

#include <optional>

#include "diagnose/explain/verdict.h"

namespace trireme::diagnose {

// The first of the events that are causes in themselves, known or not.
std::optional<Verdict> find_first_error(const Events& events);

// The verdict that `event` decides, with the ranks and the evidence that `events` add.
Verdict blame(const Event& event, const Events& events);

}  // namespace trireme::diagnose
