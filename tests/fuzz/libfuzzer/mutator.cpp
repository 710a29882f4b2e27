// Changes one part of an input at a time. Most changes to JSON's bytes end at the JSON library, so a part that is JSON
// mostly has a value changed instead.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "fuzz/input.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* bytes, size_t size, size_t most);  // NOLINT(readability-identifier-naming)

namespace trireme::fuzz {
namespace {

using Json = nlohmann::json;
using Random = std::minstd_rand;

constexpr int kDeepest = 50;

std::string mutated(std::string text) {
  const size_t size = text.size();
  text.resize(size + 256);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
  return text;
}

// Goes down at random, so that a small setting is chosen as often as a large vocabulary beside it.
Json& any_value(Json& root, Random& random) {
  Json* value = &root;
  while (value->is_structured() && !value->empty() && (value == &root || random() % 6 != 0)) {
    value = &*std::next(value->begin(), static_cast<ptrdiff_t>(random() % value->size()));
  }
  return *value;
}

Json edge_value(Random& random) {
  static const Json values =
      Json::parse(R"([null, true, false, "", " ", "\u0000", "..", [], {}, [[]], 0, 1, -1, 2, 255, 256,
      65536, 16777215, 2147483647, 2147483648, -2147483649, 4294967296, 281474976710656, 1152921504606846975,
      9223372036854775807, -9223372036854775808, 18446744073709551615, 0.5, 1e308, -1e308])");
  return values[random() % values.size()];
}

void change_members(Json& value, const Json& other, Random& random) {
  const auto member = std::next(value.begin(), static_cast<ptrdiff_t>(random() % value.size()));
  if (random() % 2 == 0) {
    value.erase(member);
  } else if (value.is_array()) {
    value.push_back(random() % 2 == 0 ? Json(*member) : other);
  } else {
    const Json copy = *member;
    value[mutated(member.key())] = copy;
  }
}

void change(Json& root, Random& random) {
  const Json other = any_value(root, random);
  Json& value = any_value(root, random);
  if (random() % 3 != 0) {
    if (value.is_structured() && !value.empty()) return change_members(value, other, random);
    if (value.is_string()) return void(value = mutated(value.get<std::string>()));
    if (value.is_number_integer()) return void(value = static_cast<int64_t>(value.get<uint64_t>() + random() % 9 - 4));
    if (value.is_boolean()) return void(value = !value.get<bool>());
  }
  value = random() % 3 == 0 ? other : edge_value(random);
}

void change(std::string& contents, Random& random) {
  // Writing JSON recurses, so what nests deeply is left out.
  const auto is_shallow = [](int depth, Json::parse_event_t, Json&) { return depth < kDeepest; };
  Json root = random() % 5 == 0 ? Json() : Json::parse(contents, is_shallow, /*allow_exceptions=*/false);
  if (root.is_structured()) {
    change(root, random);
    contents = root.dump(-1, ' ', false, Json::error_handler_t::ignore);
  } else {
    contents = mutated(std::move(contents));
  }
}

}  // namespace
}  // namespace trireme::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t most, unsigned seed) {
  auto input = trireme::fuzz::Input::parse({reinterpret_cast<const char*>(bytes), size});
  if (input.parts.empty()) return LLVMFuzzerMutate(bytes, size, most);
  trireme::fuzz::Random random(seed);
  trireme::fuzz::change(input.parts[random() % input.parts.size()].contents, random);
  return input.bytes().copy(reinterpret_cast<char*>(bytes), most);
}
