#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "data/read_options.h"
#include "job/auto.h"

namespace trireme {

// One of several sets under data.train or data.eval.
struct DataSet {
  std::string name;
  size_t sources = 0;  // how many of the key's sources are this set's, after those of the sets before it
  double weight = 0;   // 0 if none is given
  Columns columns;     // if either says anything, these two replace the section's
  Templates templates;
  std::string rows;  // if not empty, it replaces the section's
};

// The job's `data` keys, with their defaults.
struct DataSection : ReadOptions {
  std::vector<fs::path> train;  // files, folders, globs and URLs
  std::vector<fs::path> eval;
  std::vector<DataSet> train_sets;  // empty if the sources are one set
  std::vector<DataSet> eval_sets;
  double held_out = 0;
  std::string train_rows;
  std::string eval_rows;
  int64_t train_samples = 0;  // the most of each set; 0 for all
  int64_t eval_samples = 0;
  fs::path chat_template;  // these two may also hold a name such as chatml, or the Jinja itself
  fs::path chat_fallback;
  std::string chat_prelude;
  Auto<std::chrono::year_month_day> chat_date;
  Auto<int64_t> max_length;  // 0 for all of the model's positions
  bool shuffle = true;
  bool drop_last = false;
  double mask_rate = 0.15;
  std::optional<int64_t> mask_id;
  std::vector<int32_t> special_ids;
  fs::path cache;
};

}  // namespace trireme
