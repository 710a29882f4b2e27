#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/tokenizer.h"

namespace trireme {

// The tokens that have a role around a text.
struct SpecialTokens {
  using Lookup = std::function<std::optional<int32_t>(std::string_view text)>;

  // Follows Transformers 5. The post-processor alone decides the prefix and suffix: `add_bos_token` and
  // `add_eos_token` are ignored, with a warning if they disagree. BOS and EOS are named by the optional
  // tokenizer_config.json and special_tokens_map.json. `size` is the largest id + 1.
  static SpecialTokens read(const Json& settings, const TokenizerSource& source, const Lookup& id_of, int32_t size);

  std::vector<int32_t> prefix;
  std::vector<int32_t> suffix;
  std::vector<NamedToken> named;
  std::vector<int32_t> ids;
};

}  // namespace trireme
