#include "base/json_writer.h"
#include "cli/plan_view.h"
#include "job/job_file.h"

namespace trireme {
namespace {

JsonValue by_use(const MemoryUse& arena) {
  JsonValue object;
  for (const Use use : kUses) object[std::string(name_of(use))] = arena[use];
  return object;
}

JsonValue rank_entry(const Plan& plan, int rank) {
  const RankFootprint& r = plan.resolution.footprint.of_rank(rank);
  return {{"rank", rank},
          {"node", rank / plan.cluster.ranks_per_node},
          {"device_bytes", r.device_bytes},
          {"host_bytes", r.host_bytes},
          {"arena_bytes", r.device_arena.total() + r.host_arena.total()},
          {"arena", by_use(r.device_arena)},
          {"offloaded", by_use(r.host_arena)},
          {"samples_bytes", r.data},
          {"loading_and_saving_bytes", r.files},
          {"checkpoint_copy_bytes", r.checkpoint_copy},
          {"device_allowance_bytes", r.device_allowance},
          {"host_allowance_bytes", r.host_allowance}};
}

JsonValue resolved_settings(const Job& job) {
  JsonValue object = JsonValue::object();
  for (const Setting& setting : settings_of(job)) {
    const JsonValue parsed = JsonValue::parse(setting.value, nullptr, /*allow_exceptions=*/false);
    object[setting.key] = parsed.is_discarded() ? JsonValue(setting.value) : parsed;
  }
  return object;
}

JsonValue layout_entry(const RankedLayout& layout) {
  return {{"overrides", layout.overrides()},
          {"estimated_seconds", or_null(layout.dry_run.seconds)},
          {"device_bytes", layout.resolution.footprint.device_peak},
          {"node_bytes", layout.resolution.footprint.node_peak}};
}

}  // namespace

std::string plan_as_json(const Plan& plan) {
  const StepSettings& settings = plan.resolution.settings;
  const Footprint& footprint = plan.resolution.footprint;
  const DryRun& r = plan.dry_run;
  JsonValue object = {{"parameters", ParameterTable(settings.architecture, 1).parameter_count()},
                      {"fits", footprint.fits()},
                      {"device", plan.cluster.device.name},
                      {"memory_only", !plan.cluster.device.has_rates()},
                      {"device_memory", plan.cluster.device.memory_bytes},
                      {"host_memory", plan.cluster.host_memory},
                      {"node_bytes", footprint.node_peak},
                      {"data_is_assumed", plan.data_is_assumed},
                      {"tokens", r.tokens},
                      {"microbatches", r.microbatches},
                      {"flops", r.flops},
                      {"bubble", r.bubble},
                      {"updates", or_null(plan.updates)},
                      {"estimated_seconds", or_null(r.seconds)},
                      {"estimated_run_seconds", or_null(plan.run_seconds())},
                      {"faster_layout", plan.faster ? layout_entry(*plan.faster) : JsonValue()},
                      {"traced_ranks", r.traced_ranks},
                      {"traffic",
                       {{"tensor", r.traffic.tensor},
                        {"experts", r.traffic.experts},
                        {"pipeline", r.traffic.pipeline},
                        {"shards", r.traffic.shards},
                        {"replicas", r.traffic.replicas},
                        {"host", r.traffic.host}}},
                      {"checkpoint_bytes", checkpoint_bytes(settings)},
                      {"settings", resolved_settings(plan.resolution.job)},
                      {"suggestions", JsonValue::array()}};
  for (const Advice& advice : plan.advice) {
    object["suggestions"].push_back({{"overrides", advice.overrides},
                                     {"ranks", advice.ranks > 0 ? advice.ranks : plan.cluster.ranks},
                                     {"changes_result", advice.changes_training},
                                     {"device_bytes", advice.device_peak},
                                     {"node_bytes", advice.node_peak}});
  }
  for (int rank = 0; rank < plan.cluster.ranks; ++rank) object["ranks"].push_back(rank_entry(plan, rank));
  return object.dump() + "\n";
}

std::string search_as_json(const std::vector<RankedLayout>& layouts) {
  JsonValue object = {{"fits", !layouts.empty()}, {"cost_model", kCostModel}, {"layouts", JsonValue::array()}};
  for (const RankedLayout& layout : layouts) object["layouts"].push_back(layout_entry(layout));
  return object.dump() + "\n";
}

}  // namespace trireme
