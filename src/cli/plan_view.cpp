#include "cli/plan_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/wording.h"
#include "job/job_file.h"

namespace trireme {
namespace {

std::string value_of(const Job& job, std::string_view key) {
  const std::vector<Setting> settings = settings_of(job);
  return std::ranges::find(settings, key, &Setting::key)->value;
}

std::string line(std::string_view label, const std::string& text) { return fmt::format("{:<12}{}\n", label, text); }

std::string describe_cluster(const Cluster& cluster) {
  return fmt::format("{} x {} on {}{}", cluster.ranks, cluster.device.name, count_of(cluster.nodes(), "node"),
                     cluster.device.has_rates() ? "" : " (memory arithmetic only)");
}

std::string describe_layout(const Resolution& resolution) {
  const Layout& layout = resolution.settings.layout;
  const MeshShape mesh = layout.mesh();
  std::string text = fmt::format("tensor {} x pipeline {} x data {}; ZeRO {}", layout.tensor, layout.pipeline,
                                 layout.data(), layout.zero);
  if (mesh.shards > 1 && mesh.replicas > 1) text += fmt::format(" in groups of {}", mesh.shards);
  if (layout.expert > 1) text += fmt::format("; experts over {} ranks", layout.expert * layout.tensor);
  return text + fmt::format("; offload {}; recompute {}", value_of(resolution.job, "parallel.offload"),
                            value_of(resolution.job, "parallel.recompute"));
}

// A column per pipeline stage, whose ranks are alike.
std::string memory_table(const Plan& plan) {
  const Footprint& footprint = plan.resolution.footprint;
  const bool on_cpus = plan.cluster.on_cpus();
  std::string table = fmt::format("{:<28}", "Memory per rank");
  for (int first = 0; first < plan.cluster.ranks; first += footprint.ranks_per_stage) {
    const int last = first + footprint.ranks_per_stage - 1;
    table +=
        fmt::format("{:>15}", first == last ? fmt::format("rank {}", first) : fmt::format("ranks {}-{}", first, last));
  }
  table += "\n";
  const auto row = [&](const std::string& label, const std::function<int64_t(const RankFootprint&)>& bytes) {
    if (std::ranges::all_of(footprint.stages, [&](const RankFootprint& stage) { return bytes(stage) == 0; })) return;
    table += fmt::format("{:<28}", label);
    for (const RankFootprint& stage : footprint.stages) table += fmt::format("{:>15}", format_bytes(bytes(stage)));
    table += "\n";
  };

  for (const Use use : kUses)
    row(fmt::format("    {}", name_of(use)), [&](const RankFootprint& r) { return r.device_arena[use]; });
  row("    libraries (allowance)", &RankFootprint::device_allowance);
  if (!on_cpus) row("  on the device", &RankFootprint::device_bytes);
  for (const Use use : kUses) {
    row(fmt::format("    {}{}", on_cpus ? "offloaded " : "", name_of(use)),
        [&](const RankFootprint& r) { return r.host_arena[use]; });
  }
  row("    samples", &RankFootprint::data);
  row("    loading and saving", &RankFootprint::files);
  row("    checkpoint copy", &RankFootprint::checkpoint_copy);
  row("    program (allowance)", &RankFootprint::host_allowance);
  row("  on the host", &RankFootprint::host_bytes);
  return table;
}

std::string describe_traffic(const Traffic& traffic) {
  std::vector<std::string> parts;
  for (const auto& [bytes, whom] : {std::pair{traffic.tensor, "to its tensor group"},
                                    {traffic.experts, "to its expert group"},
                                    {traffic.pipeline, "to other stages"},
                                    {traffic.shards, "to its shard group"},
                                    {traffic.replicas, "to replicas"},
                                    {traffic.host, "to and from the host"}}) {
    if (bytes > 0) parts.push_back(fmt::format("{} {}", format_bytes(std::llround(bytes)), whom));
  }
  return parts.empty() ? "none" : "per rank and update, " + list_of(parts);
}

// An estimate gets two digits.
std::string about(double seconds) {
  constexpr std::pair<double, const char*> kUnits[] = {
      {86400, "days"}, {3600, "hours"}, {60, "minutes"}, {0.001, "ms"}};
  double amount = seconds;
  const char* unit = "s";
  for (const auto& [length, name] : kUnits) {
    if (length < 1 ? seconds >= 0.1 : seconds < 2 * length) continue;
    amount = seconds / length;
    unit = name;
    break;
  }
  return fmt::format("{:.{}f} {}", amount, amount < 1 ? 2 : (amount < 10 ? 1 : 0), unit);
}

std::string describe_time(const Plan& plan) {
  const DeviceProfile& device = plan.cluster.device;
  if (!plan.dry_run.seconds) return fmt::format("not estimated: Trireme does not run on {}", device.name);
  const std::string run =
      plan.updates ? fmt::format(" and {} for {}", about(*plan.run_seconds()), count_of(*plan.updates, "update")) : "";
  return fmt::format("about {} per update{}, at half of {:g} TFLOP/s per rank{}", about(*plan.dry_run.seconds), run,
                     device.peak_flops(plan.resolution.settings.dtypes.compute) / 1e12,
                     plan.updates ? "" : "; an epoch's length needs the data");
}

std::string describe_ranks(int traced, int all) {
  return fmt::format(
      "{} agree on their collectives, and every send meets a receive",
      traced == all ? fmt::format("all {}", all) : fmt::format("the {} of {} that were traced", traced, all));
}

}  // namespace

std::optional<double> Plan::run_seconds() const {
  if (!dry_run.seconds || !updates) return std::nullopt;
  return *dry_run.seconds * static_cast<double>(*updates);
}

std::string plan_as_text(const Plan& plan, const std::string& bars) {
  const StepSettings& settings = plan.resolution.settings;
  const Footprint& footprint = plan.resolution.footprint;
  const DryRun& dry_run = plan.dry_run;
  const Cluster& cluster = plan.cluster;

  std::string text =
      line("Model", fmt::format("{}, {} parameters", settings.architecture.family,
                                format_count(ParameterTable(settings.architecture, 1).parameter_count())));
  text += line("Cluster", describe_cluster(cluster)) + line("Layout", describe_layout(plan.resolution));
  text += line("Update", fmt::format("{}{}, {}; {} x at most {} tokens per rank", count_of(dry_run.samples, "sample"),
                                     plan.data_is_assumed ? " of full length" : "", count_of(dry_run.tokens, "token"),
                                     dry_run.microbatches, format_count(settings.microbatch_tokens)));
  text += line("Auto", describe_autos(plan.asked, plan.resolution.job));
  text += "\n" + memory_table(plan) + "\n" + bars;

  if (!cluster.on_cpus())
    text += line("Device", fmt::format("{} of {}", format_bytes(footprint.device_peak),
                                       format_bytes(cluster.device.memory_bytes)));
  text += line("Node", fmt::format("{} of {} ({})", format_bytes(footprint.node_peak),
                                   format_bytes(cluster.host_memory), cluster.host_memory_source));
  text += line("Traffic", describe_traffic(dry_run.traffic));
  if (settings.layout.pipeline > 1) {
    std::vector<int64_t> blocks;
    for (const BlockRange& range : split_blocks(settings.architecture, settings.layout)) blocks.push_back(range.count);
    text += line("Pipeline", fmt::format("blocks {}; bubble {:.1f}%", fmt::join(blocks, " + "), 100 * dry_run.bubble));
  }
  text += line("Work", fmt::format("{:.3g} FLOPs per update", dry_run.flops));
  text += line("Time", describe_time(plan));
  text += line("Checkpoint", format_bytes(checkpoint_bytes(settings)));
  if (cluster.ranks > 1) text += line("Ranks", describe_ranks(dry_run.traced_ranks, cluster.ranks));
  text += footprint.fits() ? "\nThe job fits.\n" : "\nThe job does not fit.\n";
  if (!plan.faster) return text;
  const double seconds = *plan.faster->dry_run.seconds;
  return text + fmt::format("--search finds a layout that is about {:.1f} times as fast, at {} per update:\n  {}\n",
                            *dry_run.seconds / seconds, about(seconds), fmt::join(plan.faster->overrides(), " "));
}

std::string search_as_text(const std::vector<RankedLayout>& layouts, const Cluster& cluster) {
  constexpr size_t kShown = 12;
  if (layouts.empty()) return fmt::format("No layout fits {}.\n", describe_cluster(cluster));
  constexpr const char* kRow = "{:>9} {:>7} {:>9} {:>11} {:>7} {:>5} {:>6} {:>10} {:>10} {:>11} {:>11} {:>11}\n";
  std::string text = fmt::format("The best {} of {} that fit {}\n\n", std::min(kShown, layouts.size()),
                                 count_of(std::ssize(layouts), "layout"), describe_cluster(cluster));
  text += fmt::format(kRow, "s/update", "tensor", "pipeline", "interleave", "expert", "zero", "group", "offload",
                      "recompute", "microbatch", "device", "node");
  for (const RankedLayout& each : std::span(layouts).first(std::min(kShown, layouts.size()))) {
    const Resolution& r = each.resolution;
    const Layout& layout = r.settings.layout;
    const std::optional<double> seconds = each.dry_run.seconds;
    text += fmt::format(kRow, seconds ? fmt::format("{:.3g}", *seconds) : "-", layout.tensor, layout.pipeline,
                        layout.interleave, layout.expert, layout.zero, layout.mesh().shards,
                        value_of(r.job, "parallel.offload"), value_of(r.job, "parallel.recompute"),
                        r.settings.microbatch_tokens, format_bytes(r.footprint.device_peak),
                        format_bytes(r.footprint.node_peak));
  }
  text += fmt::format("\nThe first is: {}\n\n", fmt::join(layouts.front().overrides(), " "));
  if (!cluster.device.has_rates()) return text + "They are in the order of their memory on a device.\n";
  return text + fmt::format("Times are estimates. The cost model: {}.\n", kCostModel);
}

}  // namespace trireme
