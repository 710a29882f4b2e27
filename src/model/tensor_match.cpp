#include "model/tensor_match.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/log.h"
#include "base/wording.h"
#include "model/file_tensors.h"

namespace trireme {
namespace {

// The names under which files may have a parameter, in the order of preference.
std::vector<std::string> names_of(const Parameter& parameter, const Architecture& a) {
  std::vector<std::string> names = {parameter.stored.name};
  if (parameter.module.ends_with("LayerNorm"))
    names.push_back(parameter.module + (parameter.kind == Kind::kBias ? ".beta" : ".gamma"));
  for (size_t i = 0, count = names.size(); i < count && parameter.module.starts_with(a.names.base); ++i)
    names.push_back(names[i].substr(a.names.base.size()));
  if (a.names.experts.mlp != "mlp") names.push_back(name_in_expert_files(names[0], a.names.experts));
  // Transformers saves the text model of some wrappers under the wrapper's names.
  if (!a.is_wrapped && parameter.module.starts_with(a.names.base))
    names.push_back(std::string(kWrappedBase) + names[0].substr(a.names.base.size()));
  if (parameter.site == Site::kTable && a.head.tied) names.push_back(a.names.head + ".weight");
  if (parameter.site == Site::kLogitBias) names.push_back((a.head.tied ? a.names.head : a.names.head_bias) + ".bias");
  return names;
}

bool is_in_masked_lm_head(const Parameter& parameter) {
  return parameter.site == Site::kTransform || parameter.site == Site::kLogitBias;
}

std::string patterns_for_head(const Architecture& a) {
  const std::string& transform = a.head.transform->module;
  if (transform.starts_with(a.names.head_bias)) return fmt::format("\"!{}\"", a.names.head_bias);
  return fmt::format("\"!{}\" and \"!{}\"", transform.substr(0, transform.rfind('.')), a.names.head_bias);
}

bool is_unused(const std::string& name, const Architecture& a) {
  return std::ranges::any_of(a.names.unused, [&](const std::string& start) { return name.starts_with(start); });
}

// A classifier does without the language model's head, and without any head that it replaces.
bool is_replaced_by_classifier(const std::string& name, const Architecture& a) {
  const std::string in_memory = name_in_memory(name);
  const auto starts = [&](const std::string& start) { return in_memory.starts_with(start); };
  return a.classifier &&
         (starts(a.names.head + ".") || starts("lm_head.") || starts("cls.") || starts("score.") ||
          starts("classifier.") || starts("pooler.") || starts(a.names.base + "pooler.") || starts("qa_outputs."));
}

// An encoder is often saved with heads for other tasks.
bool serves_another_task(const std::string& name, const Architecture& a) {
  const auto starts = [&](const std::string& start) { return name.starts_with(start); };
  return a.head.fills_masks && (starts("pooler.") || starts(a.names.base + "pooler.") ||
                                starts("cls.seq_relationship.") || starts("classifier.") || starts("qa_outputs."));
}

// Returns those that are not expected. Other tasks' heads go to `extra`.
std::vector<std::string> sort_out_the_rest(const Architecture& a, const DecodedFiles& files,
                                           const std::set<const StoredTensor*>& known,
                                           std::map<std::string, const StoredTensor*>& extra) {
  std::vector<std::string> unexpected;
  std::vector<std::string> other_heads;
  std::vector<std::string> buffers;
  for (const StoredTensor& stored : files.tensors()) {
    if (known.contains(&stored) || is_replaced_by_classifier(stored.name, a)) continue;
    const bool derived =
        std::ranges::any_of(a.names.derived, [&](const std::string& end) { return stored.name.ends_with(end); });
    const bool is_head = serves_another_task(stored.name, a);
    const bool is_extra = is_head || is_unused(stored.name, a);
    if (is_head || !is_extra)
      (derived ? buffers : (is_head ? other_heads : unexpected)).push_back(shorten(stored.name, 100));
    if (is_extra && stored.dtype && stored.elements > 0)
      extra[(stored.name.starts_with("pooler.") ? a.names.base : "") + stored.name] = &stored;
  }
  if (!other_heads.empty())
    log::info("not trained, as they serve other tasks than the masked LM: {}", list_of(other_heads, "and", 6));
  if (!buffers.empty()) log::info("ignored, as they follow from the config: {}", list_of(buffers, "and", 2));
  return unexpected;
}

void set_towers_apart(const Architecture& architecture, const DecodedFiles& files, WrapperFiles& wrapper,
                      std::set<const StoredTensor*>& known) {
  for (const StoredTensor& stored :
       architecture.is_wrapped ? std::span(files.tensors()) : std::span<const StoredTensor>()) {
    if (is_of_text_model(stored.name) && !is_unused(name_in_memory(stored.name), architecture)) {
      wrapper.names[name_in_memory(stored.name)] = stored.name;
    } else if (stored.dtype) {
      wrapper.others.push_back(&stored);
      known.insert(&stored);
    }
  }
}

void refuse_other_types(const TensorMatch& match, const DecodedFiles& files) {
  const auto require_floats = [&](const StoredTensor* stored) {
    if (stored->dtype) return;
    throw InputError(files.file_of(*stored).string(),
                     fmt::format("{} is stored as {}", stored->name, stored->stored_dtype),
                     "use weights in fp32, fp16 or bf16; or in NF4, block FP8 or MXFP4, with their scales");
  };
  for (const auto& [name, stored] : match.by_name) require_floats(stored);
  for (const auto& [name, pieces] : match.by_expert) std::ranges::for_each(pieces, require_floats);
}

void report_missing_head(const Architecture& architecture, const std::string& place,
                         const std::vector<std::string>& missing_in_head, bool head_trains) {
  if (missing_in_head.empty() || (architecture.classifier && head_trains)) return;
  if (architecture.classifier) {
    throw InputError(place, fmt::format("it has no {}, and the job would keep a random one frozen", missing_in_head[0]),
                     "remove the pattern of model.freeze that matches it");
  }
  if (!head_trains) {
    throw InputError(place, "it has no masked-LM head, and the job would keep a random one frozen",
                     fmt::format("add {} to model.freeze, so that it trains", patterns_for_head(architecture)));
  }
  log::warning("{} has no masked-LM head, so that starts from scratch", place);
}

}  // namespace

std::string list_problems(std::string_view kind, const std::vector<std::string>& names) {
  return names.empty() ? "" : fmt::format("\n  {} {}: {}", names.size(), kind, list_of(names, "and", 6));
}

std::vector<std::string> not_stored_quantized(const Architecture& architecture, std::span<const std::string> names) {
  std::set<std::string> quantized;
  for (const std::string& name : names) {
    if (const auto matrix = QuantizedTensor::matrix_marked_by(name)) quantized.insert(name_in_memory(*matrix));
  }
  const auto is_there = [&](const Parameter& parameter) {
    return std::ranges::any_of(names_of(parameter, architecture),
                               [&](const std::string& name) { return quantized.contains(name); });
  };
  std::vector<std::string> whole;
  const ParameterTable table(architecture, 1);
  for (const FileTensor& tensor : file_tensors(table)) {
    Parameter parameter = *tensor[0];
    if (!parameter.format || is_there(parameter)) continue;
    const std::vector<std::string> by_expert = names_by_expert(parameter, architecture.names.experts);
    if (!by_expert.empty()) parameter.stored.name = by_expert.front();
    if (!is_there(parameter)) whole.push_back(tensor[0]->stored.name);
  }
  return whole;
}

TensorMatch::TensorMatch(const Architecture& architecture, const DecodedFiles& files, const fs::path& folder)
    : wrapper{files}, place((files.tensors().empty() ? folder : files.file_of(files.tensors().front())).string()) {
  const ParameterTable table(architecture, 1);
  std::set<const StoredTensor*> known;
  set_towers_apart(architecture, files, wrapper, known);
  const auto find = [&](const std::string& name) { return files.find(wrapper.name_in_files(name)); };
  std::vector<std::string> missing;
  std::vector<std::string> missing_in_head;
  std::vector<std::string> misshapen;
  const auto match_by_expert = [&](const Parameter& parameter) {
    Parameter piece = parameter;
    const std::vector<std::string> names = names_by_expert(parameter, architecture.names.experts);
    for (const std::string& name : names) {
      piece.stored.name = name;
      const StoredTensor* found = nullptr;
      for (const std::string& each : names_of(piece, architecture)) found = found != nullptr ? found : find(each);
      if (found == nullptr) missing.push_back(name);
      if (found == nullptr) continue;
      const std::vector shape = {parameter.rows / std::ssize(names), parameter.cols};
      if (found->shape != shape)
        misshapen.push_back(fmt::format("{} is {} but should be {}", found->name, found->shape, shape));
      known.insert(by_expert[parameter.stored.name].emplace_back(found));
    }
    return !names.empty();
  };
  bool has_head = false;
  bool head_trains = true;
  for (const FileTensor& tensor : file_tensors(table)) {
    const Parameter& parameter = *tensor[0];
    if (parameter.is_new) continue;
    const StoredTensor* stored = nullptr;
    for (const std::string& name : names_of(parameter, architecture)) {
      const StoredTensor* found = find(name);
      // Only what is tied may be there twice.
      if (found == nullptr || (stored != nullptr && !parameter.has_a_row_per_token())) continue;
      known.insert(found);
      if (stored == nullptr) stored = found;
      if (found != stored && parameter.site == Site::kTable) tied_copy = found;
    }
    if (stored == nullptr && architecture.stored_tied && parameter.site == Site::kTable) {
      const auto embedding = by_name.find(architecture.names.embedding + ".weight");
      stored = embedding != by_name.end() ? embedding->second : find(architecture.names.head + ".weight");
    }
    if (stored == nullptr && parameter.experts > 0 && match_by_expert(parameter)) continue;
    head_trains &= parameter.trains || !is_in_masked_lm_head(parameter);
    if (stored == nullptr) {
      (is_in_masked_lm_head(parameter) ? missing_in_head : missing).push_back(parameter.stored.name);
      continue;
    }
    has_head |= is_in_masked_lm_head(parameter);
    std::vector<int64_t> shape = parameter.stored.shape;
    if (parameter.has_a_row_per_token() && architecture.stored_vocabulary > 0)
      shape[0] = architecture.stored_vocabulary;
    if (parameter.is_transposed() && files.quantized(*stored) != nullptr)
      std::swap(shape.back(), shape[shape.size() - 2]);
    if (stored->shape != shape)
      misshapen.push_back(fmt::format("{} is {} but should be {}", stored->name, stored->shape, shape));
    by_name[parameter.stored.name] = stored;
  }
  if (has_head) missing.insert(missing.end(), missing_in_head.begin(), missing_in_head.end());

  const std::string problems = list_problems("missing", missing) + list_problems("misshapen", misshapen) +
                               list_problems("unexpected", sort_out_the_rest(architecture, files, known, extra));
  if (!problems.empty()) {
    throw InputError(place, "the weights do not fit config.json" + problems,
                     "use the config.json that was saved with these weights");
  }
  refuse_other_types(*this, files);
  report_missing_head(architecture, place, missing_in_head, head_trains);
}

}  // namespace trireme
