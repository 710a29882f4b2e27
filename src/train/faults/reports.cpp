#include "train/faults/reports.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace trireme {
namespace {

using namespace rank_report;

std::string number_or_null(const std::optional<int64_t>& number) { return number ? std::to_string(*number) : "null"; }
std::optional<int64_t> number_if_any(const Json& value) {
  return value ? std::optional(value.integer()) : std::nullopt;
}

std::string encoded(const Hello& h) {
  return fmt::format(R"({{"hello":{{"rank":{},"host":{},"process":{},"limit":{},"limit_source":{},"oom_kills":{}}}}})",
                     h.rank, json_string(h.host), json_string(h.process.text()), h.memory_limit.bytes,
                     json_string(h.memory_limit.source), number_or_null(h.oom_kills));
}

Hello hello_in(const Json& h) {
  return {static_cast<int>(h["rank"].integer()),
          h["host"].string(),
          ProcessId::parse(h["process"].string()),
          {h["limit"].integer(), h["limit_source"].string()},
          number_if_any(h["oom_kills"])};
}

std::string encoded(const Heartbeat& b) {
  std::vector<std::string> calls;
  for (const CallNote& call : b.calls)
    calls.push_back(fmt::format("[{},{},{}]", json_string(call.channel), call.number, json_string(call.text)));
  return fmt::format(
      R"({{"beat":{{"pulse":{},"updates":{},"activity":{},"waiting_in":{},"silence_limit":{},"stall_limit":{},)"
      R"("signal":{},"resident":{},"oom_kills":{},"calls":[{}]}}}})",
      b.pulse, b.updates, json_string(b.activity), json_string(b.waiting_in), b.silence_limit, b.stall_limit, b.signal,
      b.resident_bytes, number_or_null(b.oom_kills), fmt::join(calls, ","));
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
std::string encoded(const Folder& f) {
  const std::vector<unsigned char> path(f.path.begin(), f.path.end());
  return fmt::format(R"({{"folder":[{}],"details":{},"claimed":{}}})", fmt::join(path, ","), json_string(f.details),
                     f.is_claimed);
}

Folder folder_in(const Json& line) {
  Folder folder{.details = line["details"].string(), .is_claimed = line["claimed"].boolean()};
  for (const Json& byte : line["folder"].items()) folder.path.push_back(static_cast<char>(byte.integer()));
  return folder;
}

std::string encoded(const Fault& f) { return fmt::format(R"({{"fault":{{{}}}}})", f.ending.json_fields()); }
std::string encoded(const Conclusion& c) { return fmt::format(R"({{"conclusion":{{{}}}}})", c.ending.json_fields()); }
std::string encoded(const Crash& c) { return fmt::format(R"({{"crash":{}}})", c.signal); }

Json parse(const std::string& line) {
  return Json::parse(line, "a line on the control channel", "run one build on all hosts");
}

}  // namespace

std::string encode(const Report& report) {
  return std::visit([](const auto& each) { return encoded(each); }, report);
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
  for (const ProcessId& process : frozen) processes.push_back(json_string(process.text()));
  return fmt::format(R"({{"doomed":{},"verdict":{},"frozen":[{}]}})", doomed,
                     verdict ? "{" + verdict->json_fields() + "}" : "null", fmt::join(processes, ","));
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
