#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/json.h"
#include "data/rows/class_labels.h"
#include "job/job.h"
#include "store/progress.h"

namespace trireme {

// The outputs of a job's classifier.
struct Classes {
  ClassLabels labels;
  bool are_sources = false;  // the source is a classifier with the same, so its head is kept

  // Sets the keys of config.json that describe them.
  void describe_in(nlohmann::json& config) const;
  ObjectiveSection::Loss loss() const;
};

// From the job's keys; or else the source's, if they serve the data's labels; or else those labels. Without data to
// read and a source that has any, there are two. A reward model has one, and a language model none.
Classes choose_classes(const Job& job, const Json& source_config, const OnDownload& on_download, bool reads_data);

}  // namespace trireme
