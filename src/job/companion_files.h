#pragma once

// The files of a source that training leaves alone, but without which an export could not stand in for it.

#include <nlohmann/json_fwd.hpp>
#include <vector>

#include "job/model_origin.h"
#include "text/tokenizer_source.h"

namespace trireme {

// By their paths in the model's folder.
using SmallFiles = std::vector<TokenizerSource::Entry>;

// Each of these adds what `files` does not have yet.

// The Python files that a config's `auto_map` names, and those that they import. An `auto_map` whose code `origin`
// lacks is taken out of `config`. `origin` may be null.
void add_named_code(ModelOrigin* origin, nlohmann::json& config, SmallFiles& files);
// sentence-transformers' settings, and the modules that follow the encoder.
void add_embedding_modules(ModelOrigin& origin, SmallFiles& files);
// How a multimodal model prepares images and videos.
void add_processors(ModelOrigin& origin, SmallFiles& files);
// The chat templates that Transformers knows by name, besides the default.
void add_named_templates(ModelOrigin& origin, SmallFiles& files);

}  // namespace trireme
