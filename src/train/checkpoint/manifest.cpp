#include "train/checkpoint/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "base/json.h"
#include "base/tensor.h"
#include "base/wording.h"
#include "store/words.h"
#include "train/checkpoint/former_defaults.h"

namespace trireme {
namespace {

using Object = nlohmann::json;

constexpr const char* kFormat = "trireme-checkpoint";
constexpr size_t kHexDigits = 16;
// Above any real tensor or file, and low enough that no arithmetic on them overflows.
constexpr int64_t kLargest = int64_t{1} << 48;

std::string dump(const Object& object, int indent = -1) {
  return object.dump(indent, ' ', false, Object::error_handler_t::replace);
}

int64_t count_in(const Json& value, int64_t least = 0, int64_t most = kLargest) {
  if (value.integer() < least || value.integer() > most) value.fail(value.shown() + " is out of range");
  return value.integer();
}

// JSON has no NaN, but a loss may be one.
Object from_loss(const std::optional<double>& loss) {
  return !loss ? Object() : (std::isfinite(*loss) ? Object(*loss) : Object("nan"));
}

std::optional<double> loss_in(const Json& value) {
  if (!value) return std::nullopt;
  return value.is_string() ? std::numeric_limits<double>::quiet_NaN() : value.number();
}

Object to_object(const JobRecord& job) {
  return {{"format_version", JobRecord::kFormatVersion},
          {"started_in_version", job.started_in_version},
          {"settings", job.settings},
          {"fingerprints", job.fingerprints},
          {"ranks", job.ranks},
          {"adapter_base", job.adapter_base},
          {"base_hashes", hashes_as_json(job.base_hashes)}};
}

JobRecord job_in(const Json& json) {
  const int64_t version = json["format_version"].integer_or(1);  // the first format did not state it
  if (version > JobRecord::kFormatVersion) {
    json["format_version"].fail(
        fmt::format("it has format version {}, and this Trireme reads up to {}", version, JobRecord::kFormatVersion),
        "use the later Trireme that wrote it");
  }
  JobRecord job{.ranks = static_cast<int>(count_in(json["ranks"], 1, 1 << 24)),
                .adapter_base = json["adapter_base"].string_or(""),
                .base_hashes = read_hashes(json["base_hashes"]),
                .started_in_version = static_cast<int>(json["started_in_version"].integer_or(version))};
  for (const std::string& key : json["settings"].keys()) job.settings[key] = json["settings"][key].string();
  for (const std::string& key : json["fingerprints"].keys()) job.fingerprints[key] = json["fingerprints"][key].string();
  for (const FormerDefault& former : kFormerDefaults) {
    if (version <= former.until) job.settings.try_emplace(std::string(former.key), former.value);
  }
  return job;
}

Object to_object(const RunState& s) {
  return {
      {"update", s.update},
      {"steps_taken", s.steps_taken},
      {"skipped_not_finite", s.skipped_not_finite},
      {"skipped_no_targets", s.skipped_no_targets},
      {"not_finite_in_a_row", s.not_finite_in_a_row},
      {"evaluation_pending", s.evaluation_pending},
      {"loss", from_loss(s.loss)},
      {"eval_loss", from_loss(s.eval_loss)},
      {"best", s.best ? Object{{"update", s.best->update}, {"loss", s.best->loss}} : Object()},
      {"eval_score", from_loss(s.eval_score)},
      {"least_loss", from_loss(s.least_loss)},
      {"evaluations_without_gain", s.evaluations_without_gain},
      {"updates", s.updates},
      {"next_learning_rate", s.next_learning_rate},
      {"save_seconds", s.save_seconds ? Object(*s.save_seconds) : Object()},
      {"losses", {{"first_update", s.losses.first_update}, {"first", s.losses.first}, {"recent", s.losses.recent}}}};
}

// The first release kept none.
LossHistory losses_in(const Json& json, int64_t update) {
  if (!json) return {};
  LossHistory losses{count_in(json["first_update"], 0, update), json["first"].number()};
  for (const Json& loss : json["recent"].items()) losses.recent.push_back(loss.number());
  return losses;
}

RunState state_in(const Json& s) {
  return {.update = count_in(s["update"]),
          .steps_taken = count_in(s["steps_taken"]),
          .skipped_not_finite = count_in(s["skipped_not_finite"]),
          .skipped_no_targets = count_in(s["skipped_no_targets"]),
          .not_finite_in_a_row = count_in(s["not_finite_in_a_row"]),
          .evaluation_pending = s["evaluation_pending"].boolean(),
          .loss = loss_in(s["loss"]),
          .eval_loss = loss_in(s["eval_loss"]),
          .best = s["best"] ? std::optional(RunState::Best{count_in(s["best"]["update"]), s["best"]["loss"].number()})
                            : std::nullopt,
          .updates = count_in(s["updates"]),
          .next_learning_rate = s["next_learning_rate"].number(),
          .save_seconds = s["save_seconds"] ? std::optional(s["save_seconds"].number()) : std::nullopt,
          .losses = losses_in(s["losses"], s["update"].integer()),
          .eval_score = loss_in(s["eval_score"]),
          .least_loss = loss_in(s["least_loss"]),
          .evaluations_without_gain = s["evaluations_without_gain"] ? count_in(s["evaluations_without_gain"]) : 0};
}

Manifest::Part part_in(const Json& json) {
  Manifest::Part part{json["name"].string(), count_in(json["bytes"])};
  if (!stays_inside_folder(part.name)) json["name"].fail(json["name"].shown() + " leads out of the checkpoint");
  const std::string hex = json["checksums"].string();
  if (std::ssize(hex) != divide_up(part.bytes, Manifest::kBlockBytes) * static_cast<int64_t>(kHexDigits))
    json["checksums"].fail("they do not cover the file");
  for (size_t at = 0; at < hex.size(); at += kHexDigits)
    std::from_chars(&hex[at], &hex[at] + kHexDigits, part.checksums.emplace_back(), 16);
  return part;
}

Manifest::Slice slice_in(const Json& json, const std::vector<Manifest::Part>& parts, DType dtype, int64_t elements) {
  const std::vector<Json> n = json.items();
  if (n.size() != 7) json.fail("a slice has seven numbers");
  const Manifest::Slice slice{static_cast<size_t>(count_in(n[0], 0, std::ssize(parts) - 1)),
                              count_in(n[1]),
                              count_in(n[2], 1),
                              {count_in(n[3]), count_in(n[4], 1), count_in(n[5], 1), count_in(n[6])}};
  const Window& w = slice.window;
  const int64_t last = w.first + slice.count - 1;
  if (w.cols > w.logical_cols || last / w.cols > elements / w.logical_cols ||
      w.origin + last / w.cols * w.logical_cols + last % w.cols >= elements)
    json.fail("the slice reaches beyond its tensor");
  if (slice.offset + slice.count * size_of(dtype) > parts[slice.part].bytes)
    json.fail("the slice reaches beyond its file");
  return slice;
}

Manifest::LogicalTensor tensor_in(const Json& json, const std::vector<Manifest::Part>& parts, bool fragment) {
  const std::string dtype = json["dtype"].string();
  if (dtype != "fp32" && dtype != "bf16") json["dtype"].fail(json["dtype"].shown() + " is not fp32 or bf16");
  Manifest::LogicalTensor tensor{dtype == "fp32" ? DType::kF32 : DType::kBF16};
  int64_t elements = 1;
  for (const Json& extent : json["shape"].items())
    elements *= tensor.shape.emplace_back(count_in(extent, 1, kLargest / elements));
  int64_t held = 0;
  for (const Json& slice : json["slices"].items())
    held =
        std::min(2 * kLargest, held + tensor.slices.emplace_back(slice_in(slice, parts, tensor.dtype, elements)).count);
  if (!fragment && held != elements) json.fail(fmt::format("its slices hold {} of {} elements", held, elements));
  return tensor;
}

Manifest manifest_in(const Json& json, bool fragment) {
  Manifest manifest{state_in(json["state"]), job_in(json["job"])};
  for (const Json& part : json["files"].items()) manifest.parts.push_back(part_in(part));
  for (const std::string& name : json["tensors"].keys())
    manifest.tensors[name] = tensor_in(json["tensors"][name], manifest.parts, fragment);
  return manifest;
}

}  // namespace

std::string JobRecord::json() const { return dump(to_object(*this), 2) + "\n"; }

JobRecord JobRecord::parse(std::string_view text, const std::string& place) {
  return job_in(Json::parse(text, place, "choose another output folder, or start afresh with --overwrite"));
}

void Manifest::merge(const Manifest& other) {
  for (const auto& [name, tensor] : other.tensors) {
    LogicalTensor& whole = tensors.try_emplace(name, LogicalTensor{tensor.dtype, tensor.shape}).first->second;
    for (const Slice& slice : tensor.slices)
      whole.slices.push_back({parts.size() + slice.part, slice.offset, slice.count, slice.window});
  }
  parts.insert(parts.end(), other.parts.begin(), other.parts.end());
}

std::string Manifest::text() const {
  Object files = Object::array();
  for (const Part& part : parts) {
    std::string hex;
    for (const uint64_t checksum : part.checksums) hex += fmt::format("{:016x}", checksum);
    files.push_back({{"name", part.name}, {"bytes", part.bytes}, {"checksums", hex}});
  }
  Object by_name = Object::object();
  for (const auto& [name, tensor] : tensors) {
    Object slices = Object::array();
    for (const Slice& s : tensor.slices)
      slices.push_back(
          {s.part, s.offset, s.count, s.window.origin, s.window.cols, s.window.logical_cols, s.window.first});
    by_name[name] = {{"dtype", name_of(tensor.dtype)}, {"shape", tensor.shape}, {"slices", slices}};
  }
  return sealed(fmt::format(
      "{{\"format\":\"{}\",\"format_version\":{},\n\"state\":{},\n\"job\":{},\n\"files\":{},\n\"tensors\":{}", kFormat,
      kFormatVersion, dump(to_object(state)), dump(to_object(job)), dump(files), dump(by_name)));
}

std::string sealed(std::string_view text) {
  return fmt::format("{},\n\"checksum\":\"{:016x}\"}}\n", text, hash_of(std::as_bytes(std::span(text))));
}

Manifest parse_manifest(std::string_view text, const std::string& place, bool fragment) {
  int64_t version = 0;
  try {
    const Json json = Json::parse(text, place, "unused");
    if (json["format"].string() != kFormat) json["format"].fail("this is not a Trireme checkpoint");
    version = count_in(json["format_version"], 1);
    if (version == Manifest::kFormatVersion) {
      if (text != sealed(text.substr(0, text.size() - std::min(text.size(), sealed("").size()))))
        json.fail("its checksum is wrong");
      return manifest_in(json, fragment);
    }
  } catch (const InputError& error) {
    throw Damage("", error.what());
  }
  throw InputError(
      place,
      fmt::format("it has format version {}, and this Trireme reads up to {}", version, Manifest::kFormatVersion),
      "use the later Trireme that wrote it");
}

}  // namespace trireme
