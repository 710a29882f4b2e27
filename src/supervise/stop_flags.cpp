#include "supervise/stop_flags.h"

#include <cstring>

#include "base/log.h"
#include "supervise/run_status.h"
#include "supervise/signals.h"

namespace trireme {

AgreedFlags StopVote::agree(const StopFlags& flags, int64_t update) {
  const AgreedFlags own{flags, signals::request_to_stop(), ranks_.rank()};
  const std::vector<std::string> votes = ranks_.world().exchange({reinterpret_cast<const char*>(&own), sizeof own});
  ranks_.watchdog().halt_if_doomed("vote of all ranks");  // a frozen rank is woken only so that it can exit

  AgreedFlags decision;
  std::vector<Stragglers::Work> work;
  for (const std::string& bytes : votes) {
    AgreedFlags each;
    std::memcpy(&each, bytes.data(), sizeof each);
    if (work.empty()) decision = each;
    decision.save_can_advance &= each.save_can_advance;
    if (decision.signal == 0) {
      decision.signal = each.signal;
      decision.signalled_rank = each.signalled_rank;
    }
    work.push_back(each.work);
  }

  if (!ranks_.leads()) return decision;
  for (const auto& [rank, ratio] : stragglers_.add(work)) {
    log::warning(
        "rank {} on {} is slow: it is busy {:.1f} times as long as its peers, who wait for it; check what else runs "
        "there",
        rank, ranks_.host_of(rank), ratio);
    record_event(output_, "slow_rank", update, {{"rank", rank}, {"ratio", ratio}});
  }
  return decision;
}

}  // namespace trireme
