#include "job/trainable_tokens.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/wording.h"
#include "data/rows/row.h"
#include "job/export_form.h"
#include "job/model_description.h"

namespace trireme {
namespace {

// A template may spell a marker out, or put it together, as from a role's name. So both its text and what it writes
// count.
std::vector<int32_t> special_tokens_of_template(Inputs& inputs) {
  const ChatFormat& format = *inputs.chat_format();
  std::vector<int32_t> written;
  for (const char* system : {"", "S"}) {
    try {
      const ChatRow probe{
          .messages =
              R"([{"role":"user","content":"Q"},{"role":"assistant","content":"A"},{"role":"user","content":"Q"}])",
          .system = system};
      std::ranges::copy(format.encode_prompt(probe), std::back_inserter(written));
    } catch (const BadRow&) {
      // Some templates insist on a system message, and some refuse one.
    }
  }
  const ChatSource& source = *inputs.chat_source();
  const std::string text = source.usual.text + (source.for_tools ? source.for_tools->text : "");
  const Tokenizer& tokenizer = inputs.tokenizer();
  std::vector<int32_t> ids = format.end_ids();
  std::ranges::copy_if(tokenizer.special_ids(), std::back_inserter(ids), [&](int32_t id) {
    return std::ranges::count(written, id) > 0 || text.find(tokenizer.token_text(id)) != std::string::npos;
  });
  return ids;
}

std::set<int32_t> chosen_tokens(const Job& job, Inputs& inputs) {
  if (const auto& asked = job.model.trainable_tokens) return {asked->begin(), asked->end()};
  if (!job.model.lora) return {};
  std::set<int32_t> tokens;
  if (const ModelOrigin* origin = inputs.origin(); origin != nullptr && origin->adapter())
    tokens.insert(origin->adapter()->lora.tokens.begin(), origin->adapter()->lora.tokens.end());
  if (new_turn_end(inputs)) std::ranges::copy(special_tokens_of_template(inputs), std::inserter(tokens, tokens.end()));
  std::erase_if(tokens, [&](int32_t id) { return id >= inputs.architecture().vocabulary; });
  return tokens;
}

}  // namespace

void choose_trainable_tokens(const Job& job, Inputs& inputs, Architecture& architecture) {
  std::set<int32_t> tokens = chosen_tokens(job, inputs);
  if (tokens.empty()) return;
  const std::string place = job.place_of("model.trainable_tokens");
  if (!job.model.lora)
    throw InputError(place, "rows train by themselves only beside adapters", "remove it, or add model.lora");
  if (*tokens.rbegin() >= architecture.vocabulary) {
    throw InputError(
        place,
        fmt::format("{} is not among the model's {} ids", *tokens.rbegin(), format_count(architecture.vocabulary)),
        "give ids from 0 to below that");
  }
  // A masked LM's new tokens also need their biases, and rows that model.config adds have no tokens to name.
  if (architecture.has_new_tokens && !architecture.head.fills_masks && !resizes_vocabulary(job)) {
    architecture.has_new_tokens = false;
    const size_t chosen = tokens.size();
    for (const std::string& token : job.model.added_tokens) {
      if (const std::optional<int32_t> id = inputs.tokenizer().token_id(token)) tokens.insert(*id);
    }
    if (!job.model.pad_token.empty()) tokens.insert(*inputs.tokenizer().pad());
    if (job.model.trainable_tokens && tokens.size() > chosen) {
      throw InputError(place, "it leaves out tokens that the job adds, whose rows would never train",
                       fmt::format("set it to [{}], or to null to train both tables in full", fmt::join(tokens, ", ")));
    }
  }
  architecture.lora.tokens.assign(tokens.begin(), tokens.end());
}

}  // namespace trireme
