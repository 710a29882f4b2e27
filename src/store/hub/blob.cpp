#include "store/hub/blob.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <memory>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "store/digest.h"
#include "store/words.h"

namespace trireme {
namespace {

std::string hex_digest(const EVP_MD* algorithm, std::string_view prefix, File& file) {
  const auto check = [&](int result) {
    if (result != 1) throw RunError(file.path().string(), "OpenSSL cannot hash the file", "check OpenSSL's set-up");
  };
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  check(EVP_DigestInit_ex(context.get(), algorithm, nullptr));
  check(EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()));
  std::vector<char> piece(1 << 18);
  while (const int64_t count = file.read_some(piece.data(), std::ssize(piece))) {
    check(EVP_DigestUpdate(context.get(), piece.data(), count));
  }
  std::string digest(EVP_MD_get_size(algorithm), '\0');
  check(EVP_DigestFinal_ex(context.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr));
  return to_hex(digest);
}

}  // namespace

bool Blob::matches(const fs::path& path) const {
  File file(path, File::Mode::kRead);
  if (file.size() != size) return false;
  if (is_hex(etag, 64)) return hex_digest(EVP_sha256(), "", file) == etag;
  if (is_hex(etag, 40)) return hex_digest(EVP_sha1(), fmt::format("blob {}", size) + '\0', file) == etag;
  return true;
}

}  // namespace trireme
