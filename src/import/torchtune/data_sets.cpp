#include "import/torchtune/data_sets.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "import/torchtune/message_formats.h"
#include "import/torchtune/sections.h"

namespace trireme::import::torchtune {
namespace {

enum class Rows { kAlpaca, kPairs, kChats, kShareGpt, kText, kPreferredChats, kPreferredAnswers };

struct Kind {
  std::string_view builder;
  Rows rows;
  std::string_view source;  // by default
  std::string_view input;   // or the one column
  std::string_view output;
  std::string_view config;  // of that source
};

constexpr std::array kKinds = {
    Kind{"alpaca_dataset", Rows::kAlpaca, "tatsu-lab/alpaca"},
    Kind{"alpaca_cleaned_dataset", Rows::kAlpaca, "yahma/alpaca-cleaned"},
    Kind{"instruct_dataset", Rows::kPairs, "", "input", "output"},
    Kind{"grammar_dataset", Rows::kPairs, "liweili/c4_200m", "input", "output"},
    Kind{"samsum_dataset", Rows::kPairs, "Samsung/samsum", "dialogue", "summary"},
    Kind{"chat_dataset", Rows::kChats},
    Kind{"slimorca_dataset", Rows::kShareGpt, "Open-Orca/SlimOrca-Dedup", "conversations"},
    Kind{"text_completion_dataset", Rows::kText, "", "text"},
    Kind{"wikitext_dataset", Rows::kText, "EleutherAI/wikitext_document_level", "page", "", "wikitext-103-v1"},
    Kind{"cnn_dailymail_articles_dataset", Rows::kText, "ccdv/cnn_dailymail", "article", "", "3.0.0"},
    Kind{"preference_dataset", Rows::kPreferredChats},
    Kind{"hh_rlhf_helpful_dataset", Rows::kPreferredChats, "RLHFlow/HH-RLHF-Helpful-standard"},
    Kind{"stack_exchange_paired_dataset", Rows::kPreferredAnswers, "lvwerra/stack-exchange-paired"},
};

DatasetFiles find_files(const Entry& set, const Kind& kind) {
  const Entry source = set["source"];
  const DatasetRequest request{
      .source = (kind.source.empty() ? source.required() : source).text(kind.source),
      .name = set["name"].or_else(set["subset"]).text(source.text(kind.source) == kind.source ? kind.config : ""),
      .data_dir = set["data_dir"].text(),
      .revision = set["revision"].text(),
      .data_files = read_data_files(set["data_files"]),
      .split = set["split"].text("train")};
  DatasetFiles found = find_dataset_files(request);
  if (found.obstacle == DatasetFiles::Obstacle::kInvalid)
    set["split"].refuse(found.problem, "name a split that the files have; plain data_files are the split train");
  return found;
}

TrainOn read_targets(const Entry& set, bool usually_trains_on_input) {
  const Entry on_input = set["train_on_input"];
  const Entry strategy = set["masking_strategy"];
  const std::string name = strategy.choice("train_on_all train_on_assistant train_on_last",
                                           usually_trains_on_input ? "train_on_all" : "train_on_assistant");
  const bool user = on_input.flag(name == "train_on_all");
  if (strategy && user != (name == "train_on_all")) {
    strategy.refuse(fmt::format("{} contradicts train_on_input, which is {}", strategy.shown(), on_input.shown()),
                    "remove one of the two");
  }
  return {.user = user, .only_last = name == "train_on_last"};
}

// In 0.2, instruct_dataset took the class that words the prompt.
Rows rows_of(const Entry& set, const Kind& kind) {
  const Entry prompt = set["template"];
  if (kind.rows != Rows::kPairs || !prompt) return kind.rows;
  if (!prompt.text().ends_with(".AlpacaInstructTemplate")) {
    prompt.refuse(fmt::format("{} is a Python class other than Alpaca's", prompt.shown()),
                  "remove it, and use column_map and tokenizer.prompt_template");
  }
  return Rows::kAlpaca;
}

std::string conversations_of(const Entry& set, const Kind& kind) {
  const TrainOn targets = read_targets(set, kind.rows == Rows::kAlpaca);
  const auto column = [&](const char* name, std::string_view usual) { return set["column_map"][name].text(usual); };
  const Rows rows = rows_of(set, kind);
  if (rows == Rows::kAlpaca)
    return alpaca_row(column("instruction", "instruction"), column("input", "input"), column("output", "output"),
                      targets);
  const std::string system = set["new_system_prompt"].text();
  if (rows == Rows::kPreferredChats)
    return preference_row("", column("chosen", "chosen"), column("rejected", "rejected"), system);
  if (rows == Rows::kPreferredAnswers) {
    const bool is_mapped = static_cast<bool>(set["column_map"]);
    return preference_row(column("prompt", is_mapped ? "prompt" : "question"),
                          column("chosen", is_mapped ? "chosen" : "response_j"),
                          column("rejected", is_mapped ? "rejected" : "response_k"), system);
  }
  if (rows == Rows::kPairs)
    return instruct_row(column("input", kind.input), column("output", kind.output), system, targets);
  if (rows == Rows::kShareGpt) return conversation_row(column("conversations", kind.input), true, system, targets);
  const bool is_sharegpt = set["conversation_style"].required().choice("sharegpt openai") == "sharegpt";
  return conversation_row(set["conversation_column"].text(is_sharegpt ? "conversations" : "messages"), is_sharegpt,
                          system, targets);
}

std::optional<DataSet> read_data_set(const Entry& section) {
  const Component builder(section);
  const auto* const kind = std::ranges::find(kKinds, builder.own_name(), &Kind::builder);
  if (kind == kKinds.end()) {
    builder.refuse(
        builder.path.find("multimodal") != std::string::npos ? "its rows have images"
                                                             : "it is Python, which cannot be run here",
        fmt::format("save the rows as JSON, and add {0}._component_=torchtune.datasets.chat_dataset {0}.source=json "
                    "{0}.data_files=FILE {0}.conversation_style=openai",
                    section.key()));
    return std::nullopt;
  }
  DataSet set{.section = section,
              .found = find_files(section, *kind),
              .packed = section["packed"].flag(),
              .is_alpaca = kind->rows == Rows::kAlpaca,
              .is_preference = kind->rows >= Rows::kPreferredChats};
  if (kind->rows == Rows::kText) {
    set.column = section["column"].text(kind->input);
    set.adds_eos = section["add_eos"].flag(true);
  } else {
    set.row = conversations_of(section, *kind);
  }
  return set;
}

}  // namespace

std::vector<DataSet> read_data_sets(const Entry& section) {
  const bool is_many = section.is_list() && !section.children().empty();
  std::vector<DataSet> sets;
  for (const Entry& entry : is_many ? section.children() : std::vector{section}) {
    if (std::optional<DataSet> set = read_data_set(entry)) sets.push_back(std::move(*set));
  }
  return sets;
}

}  // namespace trireme::import::torchtune
