#include "import/trainer/agreement.h"

#include <fmt/format.h>

namespace trireme::import::trainer {
namespace {

template <class Read>
Entry agreed(const Entry& json, const Entry& flag, const Read& read) {
  if (!is_explicit(json)) return flag;
  if (!flag) return json;
  if (read(json) != read(flag))
    contradict(json, flag, fmt::format("make them the same, or add {}=auto to follow the flag", json.key()));
  return flag;
}

}  // namespace

bool is_auto(const Entry& entry) {
  const bool found = entry && entry.node()->text == "auto";
  if (found) entry.accept();
  return found;
}

bool is_explicit(const Entry& entry) { return entry && !is_auto(entry); }

void contradict(const Entry& entry, const Entry& other, std::string_view remedy) {
  other.accept();
  entry.refuse(fmt::format("{} contradicts {} {}", entry.shown(), other.key(), other.shown()), remedy);
}

Entry one_of(Translation& t, std::initializer_list<std::string_view> names) {
  Entry found = t[*names.begin()];
  for (const std::string_view name : names) {
    const Entry other = t[name];
    if (!other || other.node() == found.node()) continue;
    if (!found) {
      found = other;
    } else if (other.json() != found.node()->json()) {
      contradict(other, found, "keep one of them");
    }
  }
  return found;
}

Entry agreed_number(const Entry& json, const Entry& flag) {
  return agreed(json, flag, [](const Entry& entry) { return entry.number(); });
}

Entry agreed_switch(const Entry& json, const Entry& flag) {
  return agreed(json, flag, [](const Entry& entry) { return entry.flag(); });
}

Number passed_to_deepspeed(Translation& t, const Entry& json, const Entry& flag, double flag_default,
                           double deepspeed_default) {
  if (json) {
    const Entry from = agreed_number(json, flag);
    return {from.number(flag_default), from};
  }
  if (flag && flag.number() != deepspeed_default) {
    t.differs(fmt::format("{} {} is not used, as it was not under DeepSpeed: the JSON lacks {}, which is then {}",
                          flag.key(), flag.shown(), json.key(), deepspeed_default));
  }
  return {deepspeed_default, json};
}

}  // namespace trireme::import::trainer
