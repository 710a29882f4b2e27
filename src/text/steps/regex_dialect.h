#pragma once

#include <string>
#include <string_view>

namespace trireme::tokenization {

// Rewrites a regex from the dialect of `tokenizers` (Oniguruma's Ruby syntax) into PCRE2's, for use with the UTF, UCP
// and MULTILINE options. Syntax that would mean something else there throws an InputError that names it and `place`.
std::string to_pcre2_dialect(std::string_view regex, std::string_view place);

}  // namespace trireme::tokenization
