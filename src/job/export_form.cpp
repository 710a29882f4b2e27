#include "job/export_form.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/json.h"
#include "base/log.h"
#include "base/wording.h"

namespace trireme {
namespace {

bool has_chats(const Inputs& inputs) { return (inputs.train_traits() & kHasChats) != 0; }

std::optional<int32_t> first_unknown_to_base(const std::vector<int32_t>& ends, Inputs& inputs) {
  if (ends.empty()) return std::nullopt;
  const std::vector<int32_t> known =
      inputs.origin() != nullptr ? inputs.origin()->base_eos_ids() : inputs.config().eos_ids;
  const auto found = std::ranges::find_if(ends, [&](int32_t id) { return std::ranges::count(known, id) == 0; });
  return found == ends.end() ? std::nullopt : std::optional(*found);
}

// PEFT builds the base from the base's own config and generation_config.json, whatever lies beside the adapter.
// Returns what that would lose, or nothing.
std::string lost_by_peft(Inputs& inputs) {
  if (inputs.architecture().classifier) return "the base model's config does not describe the classifier";
  if (const std::optional<int32_t> end = first_unknown_to_base(taught_end_ids(inputs), inputs))
    return fmt::format("the base model does not stop at {}", inputs.tokenizer().token_text(*end));

  const Json base_config = inputs.origin()->base_config();
  ModelConfig base = read_model_config(base_config);
  const ModelConfig trained = read_model_config(Json::parse(inputs.config().text, "config.json", "correct the file"));
  const Architecture& a = trained.architecture;
  if (a.quantization.format != base.architecture.quantization.format && a.quantization)
    return "PEFT would not quantise the base as the job does";
  // PEFT grows the tables to fit the adapter's tokenizer, and parts tied ones as it saves them.
  if (a.vocabulary > base.architecture.vocabulary && inputs.tokenizer_source().has_vocabulary())
    base.architecture.vocabulary = inputs.tokenizer().size();
  if (inputs.architecture().lora.tokens.empty() || inputs.architecture().adapts_head())
    base.architecture.head.tied &= a.head.tied;
  if (!infers_alike(a, base.architecture) || trained.eos_ids != base.eos_ids)
    return "the model's config differs from the base's";
  if (base_config["model_type"].string() != exported_model_type(a)) return "Transformers computes the base wrongly";
  return "";
}

}  // namespace

std::vector<int32_t> taught_end_ids(Inputs& inputs) {
  if (inputs.architecture().classifier) return {};
  if (has_chats(inputs)) return inputs.chat_format()->end_ids();
  const Tokenizer* tokenizer = inputs.architecture().head.fills_masks ? nullptr : inputs.tokenizer_if_used();
  return tokenizer != nullptr && tokenizer->eos() ? std::vector{*tokenizer->eos()} : std::vector<int32_t>();
}

std::optional<int32_t> new_turn_end(Inputs& inputs) {
  return has_chats(inputs) ? first_unknown_to_base(taught_end_ids(inputs), inputs) : std::nullopt;
}

void require_turn_end(const Job& job, Inputs& inputs) {
  const DataSection& data = job.data;
  // As pairs, a conversation gets an EOS whatever the template writes.
  if (!has_chats(inputs) || inputs.architecture().classifier || !data.since(2) || data.ignored.extras ||
      data.ignored.has("turn_end") || data.tokenising.chat_turns == ChatTurns::kPairs)
    return;
  const auto refuse = [&](const std::string& problem, const std::string& remedy) {
    throw InputError(inputs.chat_source()->usual.place, problem + ", so the model would not stop in Transformers",
                     remedy + "; or go on as it is with data.ignore=[turn_end]");
  };
  const ChatFormat& format = *inputs.chat_format();
  if (format.leaves_turns_open())
    refuse("the template writes no end token after an assistant's turn", "add {{ eos_token }} there");
  for (const std::string& end : format.end_texts()) {
    if (inputs.tokenizer().token_id(end)) continue;
    refuse(fmt::format("turns end with {}, which is not one token", printable(end)),
           fmt::format("add {} to model.added_tokens, with the template's other markers", json_string(end)));
  }
}

LoraExport choose_lora_export(const Job& job, Inputs& inputs) {
  if (inputs.config().adapter_base.empty() || job.model.export_lora == LoraExport::kMerged) return LoraExport::kMerged;
  const std::string lost = lost_by_peft(inputs);
  const LoraExport form = job.model.export_lora.value_or(lost.empty() ? LoraExport::kAdapter : LoraExport::kBoth);
  if (lost.empty()) return form;
  if (form == LoraExport::kAdapter) {
    log::warning("export.lora is adapter, but {}, and PEFT goes by the base; export.lora=both also merges it", lost);
  } else {
    log::info("model/ will be merged, and the adapter kept in adapter/, since {}", lost);
  }
  return form;
}

}  // namespace trireme
