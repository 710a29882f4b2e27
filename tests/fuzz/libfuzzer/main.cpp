#include <cstddef>
#include <cstdint>

#include "base/error.h"
#include "base/log.h"
#include "fuzz/targets.h"

// The real one would keep every message for a log file.
void trireme::log::write(Level /*level*/, std::string_view /*message*/) {}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  try {
    trireme::fuzz::FUZZ_TARGET(trireme::fuzz::Input::parse({reinterpret_cast<const char*>(bytes), size}));
  } catch (const trireme::InputError& refusal) {
    trireme::expect(!refusal.remedy().empty(), "a refusal has a remedy");
  }
  return 0;
}
