#include "supervise/reports.h"

namespace trireme {
namespace {

using namespace rank_report;

std::optional<int64_t> number_if_any(const Json& value) {
  return value ? std::optional(value.integer()) : std::nullopt;
}

JsonValue encoded(const Hello& h) {
  return {{"hello",
           {{"rank", h.rank},
            {"host", h.host},
            {"process", h.process.text()},
            {"limit", h.memory_limit.bytes},
            {"limit_source", h.memory_limit.source},
            {"oom_kills", or_null(h.oom_kills)}}}};
}

Hello hello_in(const Json& h) {
  return {static_cast<int>(h["rank"].integer()),
          h["host"].string(),
          ProcessId::parse(h["process"].string()),
          {h["limit"].integer(), h["limit_source"].string()},
          number_if_any(h["oom_kills"])};
}

JsonValue encoded(const Heartbeat& b) {
  JsonValue calls = JsonValue::array();
  for (const CallNote& call : b.calls) calls.push_back({call.channel, call.number, call.text});
  return {{"beat",
           {{"pulse", b.pulse},
            {"updates", b.updates},
            {"activity", b.activity},
            {"waiting_in", b.waiting_in},
            {"silence_limit", b.silence_limit},
            {"stall_limit", b.stall_limit},
            {"signal", b.signal},
            {"resident", b.resident_bytes},
            {"oom_kills", or_null(b.oom_kills)},
            {"calls", calls}}}};
}

Heartbeat heartbeat_in(const Json& b) {
  Heartbeat beat{static_cast<uint64_t>(b["pulse"].integer()),
                 b["updates"].integer(),
                 b["activity"].string(),
                 b["waiting_in"].string(),
                 b["silence_limit"].number(),
                 b["stall_limit"].number(),
                 static_cast<int>(b["signal"].integer()),
                 b["resident"].integer(),
                 number_if_any(b["oom_kills"])};
  for (const Json& call : b["calls"].items()) {
    const std::vector<Json> parts = call.items();
    beat.calls.push_back({parts.at(0).string(), parts.at(1).integer(), parts.at(2).string()});
  }
  return beat;
}

// A path need not be UTF-8, which JSON must be.
JsonValue encoded(const Folder& f) {
  const std::vector<unsigned char> path(f.path.begin(), f.path.end());
  return {{"folder", path}, {"details", f.details}, {"claimed", f.is_claimed}};
}

Folder folder_in(const Json& line) {
  Folder folder{.details = line["details"].string(), .is_claimed = line["claimed"].boolean()};
  for (const Json& byte : line["folder"].items()) folder.path.push_back(static_cast<char>(byte.integer()));
  return folder;
}

JsonValue encoded(const Fault& f) { return {{"fault", f.ending.json()}}; }
JsonValue encoded(const Conclusion& c) { return {{"conclusion", c.ending.json()}}; }
JsonValue encoded(const Crash& c) { return {{"crash", c.signal}}; }

Json parse(const std::string& line) {
  return Json::parse(line, "a line on the control channel", "run one build on all hosts");
}

}  // namespace

std::string encode(const Report& report) {
  return std::visit([](const auto& each) { return json_text(encoded(each)); }, report);
}

std::optional<Report> decode_report(const std::string& line) {
  try {
    const Json json = parse(line);
    if (json["beat"]) return heartbeat_in(json["beat"]);
    if (json["hello"]) return hello_in(json["hello"]);
    if (json["folder"]) return folder_in(json);
    if (json["fault"]) return Fault{Ending::from(json["fault"])};
    if (json["conclusion"]) return Conclusion{Ending::from(json["conclusion"])};
    return Crash{static_cast<int>(json["crash"].integer())};
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::string Order::encode() const {
  std::vector<std::string> processes;
  for (const ProcessId& process : frozen) processes.push_back(process.text());
  return json_text({{"doomed", doomed}, {"verdict", verdict ? verdict->json() : JsonValue()}, {"frozen", processes}});
}

Order Order::decode(const std::string& line) {
  try {
    const Json json = parse(line);
    Order order{json["doomed"].boolean(),
                json["verdict"] ? std::optional(Ending::from(json["verdict"])) : std::nullopt};
    for (const Json& process : json["frozen"].items()) order.frozen.push_back(ProcessId::parse(process.string()));
    return order;
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace trireme
