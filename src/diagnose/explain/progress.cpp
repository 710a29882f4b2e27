#include "diagnose/explain/progress.h"

#include <optional>
#include <utility>

#include "base/strings.h"

namespace trireme::diagnose {
namespace {

// "step 12" is a count, and "global_step1200" the name of a folder.
std::optional<int> count_after(std::string_view body, const Match& match) {
  const auto count = number_after(body, match.end, " :=[('\"");
  return count && !is_digit(body[match.end]) ? count : std::nullopt;
}

}  // namespace

ProgressReader::Reading ProgressReader::read(const MarkedLine& line) {
  std::optional<int> bar;
  std::optional<int> step;
  std::optional<int> epoch;
  std::string_view loss;
  for (const Match& match : line.matches) {
    if (match.role == Role::kSoloWork) break;  // what follows counts files or examples
    if (match.role == Role::kBar && !bar) bar = bar_count(line.body, match.end);
    if (match.role == Role::kStep && !step) step = count_after(line.body, match);
    if (match.role == Role::kEpoch && !epoch) epoch = count_after(line.body, match);
    if (match.role == Role::kLoss && loss.empty()) loss = loss_after(line.body, match.end);
  }

  Reading reading{.has_finite_loss = !loss.empty()};
  const bool is_new_loss = !loss.empty() && loss != last_loss_;
  if (is_new_loss) last_loss_ = loss;
  if (bar) {
    reading.advances = *bar > std::exchange(last_bar_, *bar);
  } else if (step) {
    reading.advances = *step > std::exchange(last_step_, *step);
  } else {
    reading.advances = is_new_loss || (epoch && *epoch > std::exchange(last_epoch_, *epoch));
  }
  return reading;
}

}  // namespace trireme::diagnose
