#include "data/encoding/target_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/strings.h"
#include "base/wording.h"
#include "data/encoding/token_ids.h"
#include "data/files/text_input.h"
#include "text/configs.h"

namespace trireme {
namespace {

constexpr std::string_view kKey = "data.targets.never";

std::optional<int32_t> id_named(const std::string& name, const EncodingSettings& settings) {
  if (is_digits(name)) {
    int32_t id = 0;
    if (std::from_chars(name.data(), name.data() + name.size(), id).ec == std::errc() && id < settings.vocabulary)
      return id;
    throw InputError(kKey, fmt::format("{} is not an id of this model", shorten(name)),
                     fmt::format("give ids below {}", settings.vocabulary));
  }
  const Tokenizer& tokenizer = settings.tokenizer();
  const std::optional<int32_t> id = tokenizer.named_token(name);
  if (id || std::ranges::count(tokenization::kStandardRoles, name) > 0) return id;
  return id_of_token(tokenizer, name, kKey);
}

bool is_target(int32_t label) { return label != kNoTarget; }

}  // namespace

TargetRules::TargetRules(const Targets& targets, const EncodingSettings& settings)
    : prompts_from_(targets.prompts_from), last_response_only_(targets.last_response_only) {
  for (const std::string& name : targets.never) {
    if (const std::optional<int32_t> id = id_named(name, settings)) never_.push_back(*id);
  }
  std::ranges::sort(never_);
}

void TargetRules::choose_turns(Document& document) const {
  if (prompts_from_ == 0 && !last_response_only_) return;
  std::vector<int32_t>& labels = document.labels;
  for (auto prompt = labels.begin(); prompt != labels.end();) {
    const auto response = std::find_if(prompt, labels.end(), is_target);
    const auto end = std::find(response, labels.end(), kNoTarget);
    if (prompts_from_ > 0 && response - prompt >= prompts_from_)
      std::copy_n(document.ids.begin() + (prompt - labels.begin()), response - prompt, prompt);
    if (last_response_only_ && std::any_of(end, labels.end(), is_target)) std::fill(response, end, kNoTarget);
    prompt = end;
  }
}

void TargetRules::exclude_tokens(Document& document) const {
  if (never_.empty()) return;
  std::ranges::replace_if(
      document.labels, [&](int32_t label) { return std::ranges::binary_search(never_, label); }, kNoTarget);
}

}  // namespace trireme
