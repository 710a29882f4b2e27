#pragma once

#include <functional>
#include <span>
#include <string>

#include "job/job.h"
#include "job/value.h"
#include "job/value_type.h"

namespace trireme {

// The one definition of a job key, from which it is both read and written.
struct Key {
  std::string name;  // "train.batch"
  std::function<void(Job&, const Value&)> read;
  std::function<std::string(const Job&)> write;
  std::string expected;
  ValueType type;
};

// "Takes a number from 0 to 1; the default is 0.5."
std::string describe(const Key& key);

// In the order in which a job is written.
std::span<const Key> job_keys();

}  // namespace trireme
