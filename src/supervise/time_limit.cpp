#include "supervise/time_limit.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>

#include "base/log.h"
#include "base/strings.h"
#include "base/wording.h"

namespace trireme {
namespace {

// A job array's id lists all its tasks, so each line says whose it is.
std::string ask_squeue(int64_t job) {
  FILE* output =
      ::popen(fmt::format("timeout 10 squeue --noheader --jobs={} --format='%A %L' 2>/dev/null", job).c_str(), "re");
  if (output == nullptr) return "";
  const std::string prefix = fmt::format("{} ", job);
  std::string answer;
  for (std::array<char, 128> buffer{}; std::fgets(buffer.data(), buffer.size(), output) != nullptr;) {
    const std::string_view line(buffer.data());
    if (line.starts_with(prefix)) answer = line.substr(prefix.size(), line.find('\n') - prefix.size());
  }
  ::pclose(output);
  return answer;
}

std::optional<double> seconds_left() {
  if (const auto end = parse_count(environment_variable("SLURM_JOB_END_TIME").value_or("")); end > 0)
    return static_cast<double>(*end - std::time(nullptr));
  const auto job = parse_count(environment_variable("SLURM_JOB_ID").value_or(""));
  if (!job) return std::nullopt;
  const std::string answer = ask_squeue(*job);
  if (!parse_time_left(answer) && answer != "UNLIMITED" && answer != "NOT_SET")
    log::warning("squeue did not give this job's time limit; to save before it, ask for sbatch --signal=USR1@300");
  return parse_time_left(answer);
}

}  // namespace

std::optional<double> parse_time_left(std::string_view text) {
  double seconds = 0;
  for (const double unit : {1, 60, 3600, 86400}) {
    const size_t start = text.find_last_of(":-") + 1;
    const auto count = parse_count(text.substr(start));
    if (!count) return std::nullopt;
    seconds += unit * static_cast<double>(*count);
    if (start == 0) return seconds;
    text = text.substr(0, start - 1);
  }
  return std::nullopt;
}

std::optional<std::chrono::steady_clock::time_point> slurm_time_limit() {
  constexpr double kAsGoodAsNone = 300 * 86400.0;  // Slurm writes "unlimited" as a year
  const std::optional<double> left = seconds_left();
  if (!left || *left > kAsGoodAsNone) return std::nullopt;
  log::info("Slurm's time limit is in {}; the run will save and stop ahead of it",
            format_seconds(std::max(*left, 0.0)));
  return std::chrono::steady_clock::now() + std::chrono::seconds(static_cast<int64_t>(*left));
}

}  // namespace trireme
