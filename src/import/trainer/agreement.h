#pragma once

// What holds where one thing can be said twice: by two flags, or by a flag and the DeepSpeed JSON.

#include <initializer_list>
#include <string_view>

#include "import/translation.h"

namespace trireme::import::trainer {

struct Number {
  double value;
  Entry from;
};

// Whether it is "auto", which then counts as read.
bool is_auto(const Entry& entry);
// Whether it has a value other than that.
bool is_explicit(const Entry& entry);

// Records that `entry` cannot hold beside `other`, with both values.
void contradict(const Entry& entry, const Entry& other, std::string_view remedy);

// Of flags that mean the same, that which is given, or else the first. Any two must have one value.
Entry one_of(Translation& t, std::initializer_list<std::string_view> names);

// The flag, unless only the JSON has a value. If both have, they must be the same.
Entry agreed_number(const Entry& json, const Entry& flag);
Entry agreed_switch(const Entry& json, const Entry& flag);

// For a key whose flag reaches DeepSpeed only through "auto": without the key, DeepSpeed's default holds.
Number passed_to_deepspeed(Translation& t, const Entry& json, const Entry& flag, double flag_default,
                           double deepspeed_default);

}  // namespace trireme::import::trainer
