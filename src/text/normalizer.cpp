#include "text/normalizer.h"

#include "text/pattern.h"
#include "text/tokenizer_file.h"
#include "text/unicode.h"

namespace trireme {
namespace {

using unicode::NormalForm;

Normalizer::Step normal_form(NormalForm form) {
  return [form](std::string_view text, std::string& normalized) { unicode::append_normalized(text, form, normalized); };
}

Normalizer::Step prepend(const Json& json) {
  return [prefix = json["prepend"].string()](std::string_view text, std::string& normalized) {
    if (!text.empty()) normalized.append(prefix).append(text);
  };
}

Normalizer::Step replace(const Json& json) {
  return [pattern = Pattern::read(json["pattern"]), content = json["content"].string()](
             std::string_view text, std::string& normalized) { pattern.append_replaced(text, content, normalized); };
}

Normalizer::Step read_step(const Json& json) {
  const std::string type =
      supported_name(json["type"], "normalizer", {"NFC", "NFD", "NFKC", "NFKD", "Prepend", "Replace"});
  if (type == "NFC") return normal_form(NormalForm::kNfc);
  if (type == "NFD") return normal_form(NormalForm::kNfd);
  if (type == "NFKC") return normal_form(NormalForm::kNfkc);
  if (type == "NFKD") return normal_form(NormalForm::kNfkd);
  return type == "Prepend" ? prepend(json) : replace(json);
}

}  // namespace

Normalizer::Normalizer(const Json& json) {
  for (const Json& step : steps_of(json, "normalizers")) steps_.push_back(read_step(step));
}

std::string_view Normalizer::normalize(std::string_view text, Workspace& workspace) const {
  for (const Step& step : steps_) {
    workspace.output.clear();
    step(text, workspace.output);
    workspace.input.swap(workspace.output);
    text = workspace.input;
  }
  return text;
}

}  // namespace trireme
