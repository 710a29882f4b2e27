#include "text/pinned_eos.h"

#include "base/json.h"

namespace trireme {
namespace {

constexpr const char* kPinStart = "{% set eos_token = ";

}  // namespace

std::string with_pinned_eos(const std::string& text, const std::string& eos) {
  if (text.find("eos_token") == std::string::npos) return text;
  return kPinStart + json_string(eos) + " %}\n" + text;
}

bool is_pinned_copy(const ChatSource& exported, const ChatSource& original) {
  const std::string& text = exported.usual.text;
  return text.starts_with(kPinStart) && text.substr(text.find('\n') + 1) == original.usual.text;
}

}  // namespace trireme
