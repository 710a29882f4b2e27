#include "train/council.h"

#include <cstring>

#include "base/log.h"
#include "train/faults/signals.h"
#include "train/run_status.h"

namespace trireme {

Council::Decision Council::vote(const Ballot& ballot, int64_t update) {
  const Decision own{ballot, signals::request_to_stop(), ranks_.rank()};
  const std::vector<std::string> votes = ranks_.world().exchange({reinterpret_cast<const char*>(&own), sizeof own});
  ranks_.watchdog().halt_if_doomed("vote of all ranks");  // a frozen rank is woken only so that it can exit

  Decision decision;
  std::vector<Stragglers::Work> work;
  for (const std::string& bytes : votes) {
    Decision each;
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
    record_event(output_, "slow_rank",
                 fmt::format(R"("step":{},"rank":{},"ratio":{})", update, rank, json_number(ratio)));
  }
  return decision;
}

}  // namespace trireme
