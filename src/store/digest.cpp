#include "store/digest.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <array>

#include "base/error.h"

namespace trireme {
namespace {

constexpr size_t kDigestBytes = 32;

void check_digest(bool succeeded) {
  if (!succeeded) throw RunError("", "OpenSSL cannot compute SHA-256", "check OpenSSL's set-up");
}

}  // namespace

std::string sha256_hex(std::string_view bytes) {
  std::string digest(kDigestBytes, '\0');
  check_digest(EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr,
                          EVP_sha256(), nullptr) == 1);
  return to_hex(digest);
}

std::string md5_base64(std::string_view bytes) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (EVP_Digest(bytes.data(), bytes.size(), digest.data(), &size, EVP_md5(), nullptr) != 1) return {};
  std::array<unsigned char, size_t{2} * EVP_MAX_MD_SIZE> text{};
  return {text.begin(), text.begin() + EVP_EncodeBlock(text.data(), digest.data(), static_cast<int>(size))};
}

std::string hmac_sha256(std::string_view key, std::string_view bytes) {
  std::string digest(kDigestBytes, '\0');
  check_digest(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
                    reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
                    reinterpret_cast<unsigned char*>(digest.data()), nullptr) != nullptr);
  return digest;
}

std::string to_hex(std::string_view bytes) {
  std::string hex;
  for (const char byte : bytes) hex += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return hex;
}

}  // namespace trireme
