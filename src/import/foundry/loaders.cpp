#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <string>
#include <utility>
#include <vector>

#include "base/strings.h"
#include "base/wording.h"
#include "import/foundry/data_set.h"
#include "import/foundry/sections.h"

namespace trireme::import::foundry {
namespace {

constexpr std::string_view kChatMl =
    R"({% for m in messages %}{{ '<|im_start|>' + m['role'] + '\n' + m['content'] + '<|im_end|>\n' }}{% endfor %})"
    R"({% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %})";

Yaml paths(const std::vector<std::string>& files) {
  return files.size() == 1 ? Yaml(files.front()) : Yaml::list({files.begin(), files.end()});
}

std::string set_name(std::string label) {
  std::ranges::replace_if(
      label, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '.'; }, '_');
  return label;
}

bool is_text_loader(const Entry& loader) {
  return loader["name"].required("set it to finetuning or text").choice("finetuning text") == "text";
}

// How many samples Foundry draws for each row; 0 if it measures that.
double packing_ratio(const Entry& dataset, int64_t row_length) {
  constexpr int64_t kShortestToMeasure = 101;
  const Entry ratio = dataset["packing_ratio"];
  if (ratio.text() == "auto") return row_length < kShortestToMeasure ? 1 : 0;
  const double number = ratio.number(1);
  if (number >= 1 && number <= 1e6) return number;
  ratio.refuse(fmt::format("{} is not valid", ratio.shown()), "give auto, or a number from 1 up");
  return 1;
}

void translate_finetuning_rows(Translation& job, const Entry& dataset) {
  job.set("data.drop_empty", true, "Foundry drops rows that are empty, or cut before their first target");
  job.set("data.pair_format", "raw", "it puts only conversations through the chat template");
  job.set("data.pair_tokens", "apart", "it tokenises a response as a text of its own");
  job.set("data.chat_turns", "pairs", "it tokenises each prompt and response of a chat apart");
  job.set("data.chat_fallback", kChatMl, "ChatML, for a tokenizer with no template");
  job.set("data.chat_prelude", "{% set date_string = strftime_now('%d %b %Y') %}", "it tells a template the date");
  job.set("data.targets.responses", lower_case(dataset["target_responses"].text("last")), dataset["target_responses"]);
  constexpr std::string_view kByLength = "length>=";
  const std::string prompts = lower_case(dataset["target_prompts"].text("none"));
  job.set("data.targets.prompts", prompts.substr(prompts.starts_with(kByLength) ? kByLength.size() : 0),
          dataset["target_prompts"]);
  if (const Entry eos = job["tokenizer.kwargs.eos_token"]) job.set("data.eos", eos.text(), eos);
  job["tokenizer.kwargs.pad_token"].has_no_effect();
}

void translate_text_rows(Translation& job, const Entry& dataset) {
  job.set("data.eos", "none", "the text loader appends none");
  job["tokenizer.kwargs.eos_token"].has_no_effect();
  const Entry pad = job["tokenizer.kwargs.pad_token"];
  job.set("data.targets.never", Yaml::list({pad.text("pad_token")}), "the text loader masks labels by the pad id");
  const Entry separates = separates_documents(job);
  if (separates.flag() && (dataset["eos_token_id"] || dataset["bos_token_id"])) {
    separates.refuse("attention cannot be kept within the documents of a row that is already joined",
                     fmt::format("give {}=false to let it cross them", separates.key()));
  }
}

void translate_training_files(Translation& job, const Entry& dataset, const DataSetOfLoader& set) {
  const bool weighted = std::ranges::any_of(set.streams, [](const auto& stream) { return stream.proportion != 0; });
  if (weighted) {
    Yaml::Entries sets;
    for (const DataSetOfLoader::Stream& stream : set.streams)
      sets.emplace_back(set_name(stream.name),
                        Yaml::map({{"files", paths(stream.files)}, {"weight", stream.proportion}}));
    job.set("data.train", Yaml::map(sets), dataset["streams"]);
  } else if (!set.streams.empty()) {
    job.set("data.train", paths(set.files()), dataset);
  }
  if (!set.format.empty()) job.set("data.format", set.format, dataset["hf_name"]);
  if (!set.slice.empty()) job.set("data.train_rows", set.slice, dataset["split"]);
  if (!set.row_template.empty())
    job.set("data.template.row", set.row_template, dataset["preprocessing_fn"], "Foundry's built-in function");
  if (set.prompt_column.empty()) return;
  job.set("data.columns.prompt", set.prompt_column, dataset["preprocessing_fn"]);
  job.set("data.columns.response", set.response_column, dataset["preprocessing_fn"]);
}

Batch translate_batch(Translation& job, const Entry& loader) {
  const Entry dataset = loader["dataset"];
  const Entry size = job["global_train_batch_size"];
  const Entry length = dataset["max_seq_len"].or_else(job["max_seq_len"]);
  Batch batch{.rows = size.required("add the rows of an update, over all ranks").integer(1, 1),
              .row_length = length.required("add the most tokens in a row").integer(2, 2)};
  job.set("data.max_length", batch.row_length, length);
  batch.packed = !is_text_loader(loader) && packing_ratio(dataset, batch.row_length) != 1;
  if (batch.packed) {
    const double tokens = static_cast<double>(batch.rows) * static_cast<double>(batch.row_length);
    job.set("train.batch", fmt::format("{:.0f}tok", tokens), size, "packed rows, times max_seq_len");
    job.differs(
        fmt::format("a batch of {} packed rows is taken as a batch of {:.0f} tokens, filled with whole samples, "
                    "so an epoch may have fewer updates",
                    batch.rows, tokens));
    if (!separates_documents(job).flag())
      job.differs("attention stays within each packed sample; Foundry lets it cross from one to the next");
  } else {
    job.set("train.batch", batch.rows, size);
  }

  const bool shuffles = dataset["shuffle"].flag();
  const bool drops_last = loader["drop_last"].flag();
  job.set("data.shuffle", shuffles, dataset["shuffle"]);
  job.set("data.drop_last", drops_last, loader["drop_last"]);
  if (shuffles) job.differs("the shuffle order is drawn from train.seed, and is not that of Foundry's shuffle_seed");
  if (!drops_last && job.launch().ranks > 1)
    job.differs("an epoch's last batch repeats no sample to give each rank as many");
  if (const int64_t most = job["train_subset_num_batches"].integer(-1, -1); most >= 0)
    job.set("train.epoch_updates", most, job["train_subset_num_batches"]);
  return batch;
}

// All sets are tokenised in one way, which is that of the training set.
void compare_with_training(Translation& job, const Entry& loader) {
  const Entry training = job["train_loader"];
  const std::string length = training["dataset.max_seq_len"].text(job["max_seq_len"].text());
  for (const auto& [key, usual] : {std::pair<const char*, std::string>{"name", ""},
                                   {"dataset.max_seq_len", length},
                                   {"dataset.target_prompts", "none"},
                                   {"dataset.target_responses", "last"},
                                   {"dataset.token_encoding_type", "int64"}}) {
    const std::string own = loader[key].text(usual);
    if (own == training[key].text(usual)) continue;
    job.differs(
        fmt::format("evaluation reads rows as training does, though {} is {}", loader[key].key(), shorten(own)));
  }
}

// What an evaluation set has of its own, beside its files.
Yaml::Entries own_settings(const DataSetOfLoader& set, const DataSetOfLoader& training) {
  Yaml::Entries fields;
  if (!set.slice.empty()) fields.emplace_back("rows", set.slice);
  if (set.prompt_column == training.prompt_column && set.response_column == training.response_column &&
      set.row_template == training.row_template)
    return fields;
  if (set.prompt_column.empty()) {
    fields.emplace_back("template",
                        Yaml::map({{"row", set.row_template.empty() ? "{{ row | tojson }}" : set.row_template}}));
  } else {
    fields.emplace_back("columns", Yaml::map({{"prompt", set.prompt_column}, {"response", set.response_column}}));
  }
  return fields;
}

void translate_evaluation_files(Translation& job, const Entry& section, const std::vector<Entry>& loaders,
                                const DataSetOfLoader& training) {
  Yaml::Entries sets;
  for (const Entry& loader : loaders) {
    is_text_loader(loader);
    compare_with_training(job, loader);
    const DataSetOfLoader set = read_data_set(job, loader["dataset"], "data.eval");
    const Entry label = loader["label"];
    if (section.is_list()) label.required("give each of several loaders a label");
    const std::string name = set_name(label.text("eval"));
    if (set.streams.empty()) continue;
    if (set.streams.front().proportion != 0) job.differs("evaluation scores each stream once, whatever its proportion");
    Yaml::Entries fields = own_settings(set, training);
    if (!section.is_list() && fields.empty()) return job.set("data.eval", paths(set.files()), loader["dataset"]);
    fields.insert(fields.begin(), {"files", paths(set.files())});
    sets.emplace_back(name, Yaml::map(fields));
  }
  if (!sets.empty()) job.set("data.eval", Yaml::map(sets), section);
}

// The batch matters only for which samples are left out.
void translate_evaluation_batches(Translation& job, const std::vector<Entry>& loaders, const Batch& batch) {
  const Entry size = job["device_eval_batch_size"];
  const Entry microbatch = job["device_train_microbatch_size"];
  const int64_t rows = size.integer(microbatch.text("auto") == "auto" ? 1 : microbatch.integer(1, 1), 1);
  const int64_t most = job["eval_subset_num_batches"].integer(-1, -1);
  size_t dropping = 0;
  bool same_samples = true;
  for (const Entry& loader : loaders) {
    const bool packs = packing_ratio(loader["dataset"], batch.row_length) != 1;
    const bool drops = loader["drop_last"].flag();
    const bool shuffles = loader["dataset.shuffle"].flag();
    dropping += drops ? 1 : 0;
    same_samples = same_samples && !((packs || shuffles) && (drops || most > 0));
  }
  if (!same_samples || (dropping > 0 && dropping < loaders.size()))
    job.differs("evaluation neither shuffles nor packs, and has one drop_last, so it may leave out other samples");

  // Ranks that share a model's tensors have rows of their own in Foundry.
  const int64_t sharers = job.launch().ranks == 1 ? 1 : job["tp_config.tensor_parallel_degree"].integer(1, 1);
  job.set("eval.batch", fmt::format("{:.0f}/rank", static_cast<double>(rows) * static_cast<double>(sharers)), size);
  job.set("eval.drop_last", dropping == loaders.size(), loaders.front()["drop_last"]);
  if (most > 0) job.set("eval.max_batches", most, job["eval_subset_num_batches"]);
}

void translate_evaluation(Translation& job, const DataSetOfLoader& training, const Batch& batch) {
  const Entry section = job["eval_loaders"] ? job["eval_loaders"] : job["eval_loader"];
  const std::vector<Entry> loaders = section.is_map() ? std::vector{section} : section.children();
  job.set("eval.every", read_interval(job["eval_interval"], {1, Duration::Unit::kEpochs}, batch), job["eval_interval"]);
  job.set("eval.first", job["eval_first"].flag(), job["eval_first"]);
  if (loaders.empty()) {
    job["device_eval_batch_size"].has_no_effect();
    job["eval_subset_num_batches"].has_no_effect();
    return;
  }
  translate_evaluation_files(job, section, loaders, training);
  translate_evaluation_batches(job, loaders, batch);
}

}  // namespace

Batch translate_loaders(Translation& job) {
  const Entry loader = job["train_loader"];
  const Entry dataset = loader["dataset"];
  const DataSetOfLoader training = read_data_set(job, dataset, "data.train");
  translate_training_files(job, dataset, training);
  job.set("data.special_tokens", "always", "each text gets what the tokenizer adds");
  job.set("data.long_samples", "truncate_rows", "Foundry cuts a row at max_seq_len");
  job.set("data.ignore", "extras", "it heeds no other field");
  if (const Entry type = dataset["token_encoding_type"]) job.set("data.id_type", type.text(), type);
  (is_text_loader(loader) ? translate_text_rows : translate_finetuning_rows)(job, dataset);
  separates_documents(job).accept();
  const Batch batch = translate_batch(job, loader);
  translate_evaluation(job, training, batch);
  return batch;
}

}  // namespace trireme::import::foundry
