#pragma once

// AWS Signature Version 4. libcurl has its own, but Debian 12's neither puts the query into canonical form nor sends
// the hash of the body, which S3 requires.

#include <ctime>
#include <map>
#include <string>
#include <string_view>

#include "store/s3/credentials.h"

namespace trireme {

using HttpFields = std::map<std::string, std::string>;

// "a=1&b=", sorted and percent-encoded: the form that is both signed and sent.
std::string canonical_query(const HttpFields& query);

struct RequestToSign {
  std::string_view method;
  std::string_view path;   // percent-encoded
  std::string_view query;  // canonical
  HttpFields headers;      // by lower-case name, with "host"
  std::string body_sha256;
};

// The request's headers, all signed, with the date, the body's hash, any session token and "authorization".
HttpFields signed_headers(RequestToSign request, const Credentials& credentials, std::string_view region,
                          std::time_t now);

}  // namespace trireme
