#include "job/classes.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/strings.h"
#include "base/wording.h"
#include "data/reader.h"
#include "job/data_files.h"
#include "model/config.h"

namespace trireme {
namespace {

// By LabelForm.
constexpr std::array<std::string_view, 3> kProblemTypes = {"single_label_classification", "multi_label_classification",
                                                           "regression"};
constexpr std::array kClassLosses = {ObjectiveSection::Loss::kSingleLabel, ObjectiveSection::Loss::kMultiLabel,
                                     ObjectiveSection::Loss::kRegression};

// As Transformers names them.
std::vector<std::string> unnamed_classes(size_t count) {
  std::vector<std::string> names(count);
  for (size_t i = 0; i < count; ++i) names[i] = fmt::format("LABEL_{}", i);
  return names;
}

std::optional<ClassLabels> classes_of_source(const Json& config) {
  const std::optional<Json> model_class = config.is_object() ? scoring_class(config) : std::nullopt;
  if (!model_class || !model_class->string().ends_with("ForSequenceClassification")) return std::nullopt;
  const Json by_number = config["id2label"];
  const int64_t count = by_number ? std::ssize(by_number.keys()) : config["num_labels"].integer_or(2);
  if (count < 1 || count > int64_t{ClassLabels::kMostClasses}) config.fail(fmt::format("it has {} classes", count));
  std::vector<std::string> names = unnamed_classes(count);
  for (int64_t i = 0; by_number && i < count; ++i) {
    const Json name = by_number[std::to_string(i)];
    names[i] = name.is_string() ? name.string() : std::to_string(name.integer());
  }
  const size_t type = std::ranges::find(kProblemTypes, config["problem_type"].string_or("")) - kProblemTypes.begin();
  const LabelForm usual = count == 1 ? LabelForm::kNumbers : LabelForm::kSingle;
  return ClassLabels(type < kProblemTypes.size() ? static_cast<LabelForm>(type) : usual, std::move(names));
}

// Of the training sets, or for a job that has none here, of those to evaluate on.
LabelSurvey survey_of_job(const Job& job, const OnDownload& on_download) {
  const bool evaluates = !has_training_files(job) && !job.data.eval.empty();
  const std::string key = evaluates ? "data.eval" : "data.train";
  std::span<const fs::path> sources = evaluates ? job.data.eval : job.data.train;
  std::vector<DataSet> sets = evaluates ? job.data.eval_sets : job.data.train_sets;
  if (sets.empty() && !sources.empty()) sets.push_back({.sources = sources.size()});
  LabelSurvey survey;
  for (const DataSet& set : sets) {
    const std::vector<DataFile> files =
        files_of_set(job, sources.first(set.sources), evaluates, job.place_of(key), on_download);
    sources = sources.subspan(set.sources);
    if (!std::ranges::all_of(files, [](const DataFile& file) { return fs::is_regular_file(file.path); })) {
      throw InputError(job.place_of(key), "the classes must be known beforehand, and a pipe is read once",
                       "set objective.labels and objective.loss");
    }
    ReadOptions options = job.data;
    if (set.columns != Columns() || set.templates != Templates())
      std::tie(options.columns, options.templates) = std::tie(set.columns, set.templates);
    survey_labels(files, options, survey);
  }
  return survey;
}

bool serves(const ClassLabels& classes, const LabelSurvey& survey) {
  if (survey.has_vectors(classes.form())) return survey.lengths == std::set{classes.names().size()};
  return std::ranges::all_of(survey.labels, [&](const std::string& label) { return classes.find(label).has_value(); });
}

std::vector<std::string> classes_of_data(const Job& job, LabelForm form, const LabelSurvey& survey) {
  if (survey.rows == 0) return unnamed_classes(form == LabelForm::kNumbers ? 1 : 2);
  if (survey.has_vectors(form)) return unnamed_classes(std::max<size_t>(1, *survey.lengths.rbegin()));
  const std::string place = job.place_of("objective.labels");
  std::vector<std::string> names = survey.sorted_labels();
  if (names.size() > ClassLabels::kMostClasses) {
    throw InputError(
        place, fmt::format("the rows have more than {} different labels", format_count(ClassLabels::kMostClasses)),
        "check data.columns.label, or set objective.loss to regression");
  }
  std::map<std::string, std::string> spellings;
  for (const std::string& name : names) {
    if (const auto [other, is_new] = spellings.emplace(lower_case(name), name); !is_new) {
      throw InputError(
          place, fmt::format("the labels '{}' and '{}' differ only in case", printable(other->second), printable(name)),
          "list the classes in this key: one of the two to take them as the same, or both");
    }
  }
  if (form == LabelForm::kMultiple && survey.is_within_0_and_1) {
    throw InputError(place, "lists of 0 and 1 of several lengths could be classes' numbers, or marks for each class",
                     "give all lists one mark for each class, or use names");
  }
  return names;
}

}  // namespace

void Classes::describe_in(nlohmann::json& config) const {
  for (const char* key : {"id2label", "label2id", "num_labels", "_num_labels"}) config.erase(key);
  for (int i = 0; const std::string& name : labels.names()) {
    config["id2label"][std::to_string(i)] = name;
    config["label2id"][name] = i++;
  }
  config["problem_type"] = kProblemTypes[static_cast<size_t>(labels.form())];
}

ObjectiveSection::Loss Classes::loss() const { return kClassLosses[static_cast<size_t>(labels.form())]; }

Classes choose_classes(const Job& job, const Json& source_config, const OnDownload& on_download, bool reads_data) {
  const ObjectiveSection& asked = job.objective;
  if (!asked.settings().has_classifier()) return {};
  const std::optional<ClassLabels> source = job.model.pretrained ? classes_of_source(source_config) : std::nullopt;
  if (asked.name == ObjectiveSection::Name::kReward)
    return {{LabelForm::kNumbers, unnamed_classes(1)}, source && source->names().size() == 1};

  const LabelSurvey survey =
      reads_data && !(asked.labels && asked.loss) ? survey_of_job(job, on_download) : LabelSurvey();
  LabelForm form = survey.likely_form();
  // Whole numbers are scores too, for a model that has given scores.
  if (source && !asked.labels && serves(*source, survey) && source->form() == LabelForm::kNumbers && !survey.has_words)
    form = LabelForm::kNumbers;
  if (source && survey.rows == 0) form = source->form();
  if (asked.loss) form = static_cast<LabelForm>(std::ranges::find(kClassLosses, *asked.loss) - kClassLosses.begin());
  const bool keeps_names = source && source->form() == form && (survey.rows == 0 || serves(*source, survey));
  const ClassLabels labels(
      form, asked.labels ? *asked.labels : (keeps_names ? source->names() : classes_of_data(job, form, survey)));
  if (form == LabelForm::kSingle && labels.names().size() < 2) {
    throw InputError(job.place_of("objective.labels"),
                     fmt::format("there is only the class '{}'", printable(list_of(labels.names()))),
                     "give rows of a second class, or set objective.loss to regression");
  }
  return {labels, source && source->names() == labels.names()};
}

}  // namespace trireme
