#pragma once

// The preprocessing functions that LLM Foundry has built in.

#include <optional>
#include <string>
#include <string_view>

namespace trireme::import::foundry {

// As a value of data.template.row. `name` is a data set's, or the function's as `module:function`. A row that has been
// through the function already is left as it is.
std::optional<std::string> built_in_preprocessing(std::string_view name);

}  // namespace trireme::import::foundry
