#include "store/s3/address.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/wording.h"
#include "store/s3/settings.h"
#include "store/url.h"
#include "store/words.h"

namespace trireme {
namespace {

constexpr size_t kLongestKey = 1024;

// A dot would make a name that AWS's wildcard certificate does not cover.
bool fits_in_host_name(std::string_view bucket) {
  return bucket.size() <= 63 && !bucket.ends_with('-') &&
         bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

}  // namespace

S3Url S3Url::parse(std::string_view text) {
  constexpr std::string_view kScheme = "s3://";
  expect(text.starts_with(kScheme), "an S3 URL starts with s3://");
  const std::string_view rest = text.substr(kScheme.size());
  const size_t slash = rest.find('/');
  const std::string_view bucket = rest.substr(0, slash);
  const std::string_view key = slash == std::string_view::npos ? "" : rest.substr(slash + 1);

  if (!is_word(bucket, "-.") || !is_word(bucket.substr(0, 1), "")) {
    // Nothing is quoted, since some tools take s3://KEY:SECRET@bucket.
    throw InputError("", "an s3:// URL does not start with a bucket's name, of letters, digits, dots and hyphens",
                     "write s3://bucket/prefix; a server's address goes in AWS_ENDPOINT_URL, and credentials in "
                     "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  const std::string_view parts = key.ends_with('/') ? key.substr(0, key.size() - 1) : key;
  if (key.size() > kLongestKey || (!key.empty() && !stays_inside_folder(parts))) {
    throw InputError(shorten(text, 200), R"(the key has "//", ".", "..", a control character or over 1,024 bytes)",
                     "write it as `aws s3 ls` shows it");
  }
  return {std::string(bucket), std::string(key)};
}

std::string S3Url::as_folder() const { return key.empty() || key.ends_with('/') ? key : key + "/"; }

S3Address S3Address::of(const S3Settings& settings, std::string_view region, std::string_view bucket,
                        std::string_view key) {
  const std::string endpoint = settings.endpoint.empty() ? fmt::format("https://s3.{}.amazonaws.com{}", region,
                                                                       region.starts_with("cn-") ? ".cn" : "")
                                                         : settings.endpoint;
  const std::string origin = origin_of(endpoint).value();
  const size_t scheme_end = origin.find("://");
  const size_t path_start = endpoint.find('/', scheme_end + 3);
  S3Address address{.scheme = origin.substr(0, scheme_end),
                    .host = origin.substr(scheme_end + 3),
                    .path = path_start == std::string::npos ? "" : endpoint.substr(path_start)};

  if (settings.bucket_in_host.value_or(settings.endpoint.empty()) && fits_in_host_name(bucket)) {
    address.host = fmt::format("{}.{}", bucket, address.host);
  } else {
    address.path += fmt::format("/{}", bucket);
  }
  if (!key.empty() || address.path.empty()) address.path += "/" + percent_encode(key, "/");
  return address;
}

}  // namespace trireme
