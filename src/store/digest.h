#pragma once

#include <string>
#include <string_view>

namespace trireme {

std::string sha256_hex(std::string_view bytes);

// As Content-MD5 has it. Empty where OpenSSL is set up to withhold MD5, as under FIPS.
std::string md5_base64(std::string_view bytes);

// The 32 bytes themselves, which may be the next one's key.
std::string hmac_sha256(std::string_view key, std::string_view bytes);

std::string to_hex(std::string_view bytes);

}  // namespace trireme
