#include "text/base64.h"

#include <openssl/evp.h>

#include <limits>

namespace trireme::tokenization {
namespace {

using Coder = int (*)(unsigned char*, const unsigned char*, int);

// `room` is at least what `coder` writes.
std::optional<std::string> coded(Coder coder, std::string_view input, size_t room) {
  if (room > std::numeric_limits<int>::max() / 2) return std::nullopt;
  std::string output(room, '\0');
  const int size = coder(reinterpret_cast<unsigned char*>(output.data()),
                         reinterpret_cast<const unsigned char*>(input.data()), static_cast<int>(input.size()));
  if (size < 0) return std::nullopt;
  output.resize(size);
  return output;
}

}  // namespace

std::string to_base64(std::string_view bytes) {
  return coded(EVP_EncodeBlock, bytes, bytes.size() / 3 * 4 + 5).value_or("");
}

std::optional<std::string> from_base64(std::string_view text) {
  if (text.empty()) return "";
  // OpenSSL decodes padding as zeros, wherever it stands.
  const size_t padding = text.size() - (text.find_last_not_of('=') + 1);
  if (padding > 2 || text.find('=') < text.size() - padding) return std::nullopt;
  std::optional<std::string> bytes = coded(EVP_DecodeBlock, text, text.size());
  if (!bytes || bytes->size() < padding) return std::nullopt;
  bytes->resize(bytes->size() - padding);
  return bytes;
}

}  // namespace trireme::tokenization
