#include "import/foundry/preprocessing.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace trireme::import::foundry {
namespace {

struct BuiltIn {
  std::string_view function;
  std::array<std::string_view, 2> data_sets;
  std::string_view column;  // that only the data set's own rows have
  std::string_view jinja;
};

constexpr std::array<BuiltIn, 7> kBuiltIns = {{
    {"alpaca_preprocessing_function",
     {"tatsu-lab/alpaca"},
     "text",
     "{% set p, r = text.split('### Response:') %}{{ {'prompt': p + '### Response:', 'response': r} | tojson }}"},
    {"dolly_preprocessing_function",
     {"HuggingFaceH4/databricks_dolly_15k"},
     "instruction",
     "{{ {'prompt': 'Below is an instruction that describes a task. Write a response that appropriately completes the "
     R"(request.\n\n### Instruction:\n' + instruction + ('\n' + input if input != '' else '') + '\n\n### Response:\n', )"
     "'response': output} | tojson }}"},
    {"p3_preprocessing_function",
     {"bigscience/P3"},
     "inputs",
     "{{ {'prompt': inputs + ':', 'response': targets} | tojson }}"},
    {"muennighoff_tokenize_function",
     {"Muennighoff/P3", "Muennighoff/flan"},
     "inputs",
     R"({% set blanks = [' ', '\n', '\t'] %}{{ {'prompt': inputs, 'response': )"
     "('' if inputs[-1:] in blanks or targets[:1] in blanks else ' ') + targets} | tojson }}"},
    {"shareGPT_format_preprocessor",
     {"teknium/OpenHermes-2.5"},
     "conversations",
     R"({"messages": [{% for m in conversations %}{{ {'role': {'human': 'user', 'gpt': 'assistant'}.get(m['from'], )"
     "m['from']), 'content': m['value']} | tojson }}{{ '' if loop.last else ',' }}{% endfor %}]}"},
    {"QA_format_preprocessor",
     {"math-ai/StackMathQA"},
     "Q",
     "{{ {'messages': [{'role': 'user', 'content': Q}, {'role': 'assistant', 'content': A}]} | tojson }}"},
    {"messages_format_preprocessor", {"AI-MO/NuminaMath-CoT"}, "messages", "{{ {'messages': messages} | tojson }}"},
}};

}  // namespace

std::optional<std::string> built_in_preprocessing(std::string_view name) {
  const auto* const found = std::ranges::find_if(kBuiltIns, [&](const BuiltIn& each) {
    return name == fmt::format("llmfoundry.data.finetuning.tasks:{}", each.function) ||
           (!name.empty() && std::ranges::count(each.data_sets, name) > 0);
  });
  if (found == kBuiltIns.end()) return std::nullopt;
  return "{% if " + std::string(found->column) + " is defined %}" + std::string(found->jinja) +
         "{% else %}{{ row | tojson }}{% endif %}";
}

}  // namespace trireme::import::foundry
