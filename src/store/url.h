#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace trireme {

// "https://host:port", with no credentials and no default port, so it can be compared and shown.
// Nothing unless `url` is a well-formed http or https URL.
std::optional<std::string> origin_of(const std::string& url);

// Where a Location header in the answer to `base` leads. Nothing unless that is an http or https URL.
std::optional<std::string> resolve_url(const std::string& base, const std::string& location);

// Escapes all but letters, digits, "-._~" and the characters of `keep`.
std::string percent_encode(std::string_view text, std::string_view keep = "");
// A "%" without two hexadecimal digits stays as it is.
std::string percent_decode(std::string_view text);

}  // namespace trireme
