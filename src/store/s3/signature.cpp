#include "store/s3/signature.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <utility>
#include <vector>

#include "store/digest.h"
#include "store/url.h"

namespace trireme {
namespace {

constexpr std::string_view kAlgorithm = "AWS4-HMAC-SHA256";

// "20130524T000000Z"
std::string timestamp(std::time_t time) {
  std::tm parts{};
  ::gmtime_r(&time, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", &parts)};
}

}  // namespace

std::string canonical_query(const HttpFields& query) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : query) pairs.push_back(name + "=" + percent_encode(value));
  return fmt::format("{}", fmt::join(pairs, "&"));
}

HttpFields signed_headers(RequestToSign request, const Credentials& credentials, std::string_view region,
                          std::time_t now) {
  const std::string time = timestamp(now);
  HttpFields headers = std::move(request.headers);
  headers["x-amz-date"] = time;
  headers["x-amz-content-sha256"] = request.body_sha256;
  if (!credentials.session_token.empty()) headers["x-amz-security-token"] = credentials.session_token;

  std::string lines;
  std::string names;
  for (const auto& [name, value] : headers) {
    lines += fmt::format("{}:{}\n", name, value);
    names += (names.empty() ? "" : ";") + name;
  }
  const std::string canonical = fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, request.path, request.query,
                                            lines, names, request.body_sha256);

  const std::array<std::string_view, 4> scope_parts = {std::string_view(time).substr(0, 8), region, "s3",
                                                       "aws4_request"};
  const std::string scope = fmt::format("{}", fmt::join(scope_parts, "/"));
  std::string key = "AWS4" + credentials.secret;
  for (const std::string_view part : scope_parts) key = hmac_sha256(key, part);
  const std::string signature =
      hmac_sha256(key, fmt::format("{}\n{}\n{}\n{}", kAlgorithm, time, scope, sha256_hex(canonical)));

  headers["authorization"] = fmt::format("{} Credential={}/{},SignedHeaders={},Signature={}", kAlgorithm,
                                         credentials.key_id, scope, names, to_hex(signature));
  return headers;
}

}  // namespace trireme
