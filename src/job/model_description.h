#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/json.h"
#include "job/classes.h"
#include "job/job.h"
#include "job/model_origin.h"
#include "model/config.h"
#include "text/tokenizer.h"

namespace trireme {

// A plan can do without a model's folder if model.config is whole, and without a tokenizer that is out of reach.
// To embed, a model is taken without its heads.
enum class ModelUse { kRun, kPlan, kGenerate, kEmbed };

// Whether model.config has a model_type, which makes it a config in itself.
bool has_whole_config(const Job& job);

// Whether model.config changes the source's vocab_size.
bool resizes_vocabulary(const Job& job);

// What the job's changes apply to: the file, or model.config itself if there is none.
Json read_source_config(const Job& job, const std::optional<fs::path>& config_file);

// The model that the job trains: `file` from the above, changed as the `model` keys ask. `tokenizer` is called only if
// the vocabulary depends on it, and has the job's added tokens. `origin` is null if there is no source.
ModelConfig describe_model(const Job& job, const Json& file, const Classes& classes,
                           const std::function<const Tokenizer&()>& tokenizer, ModelOrigin* origin, ModelUse use);

// Silent if all weights train. Reading the data may add tokens' rows, so this comes after it.
void log_what_trains(const Architecture& architecture);

}  // namespace trireme
