#include "store/s3/client.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"
#include "store/digest.h"
#include "store/errand.h"
#include "store/s3/address.h"
#include "store/s3/credential_process.h"

namespace trireme {
namespace {

using Method = HttpRequest::Method;

// A server that kept naming new regions, or a file that kept changing, must not keep a request alive for ever.
constexpr int kMostCorrections = 3;

struct Operation {
  std::string_view verb;
  std::string_view permission;
};

Operation operation_of(const S3Request& request) {
  if (request.method == Method::kDelete) {
    return {"remove it", request.query.contains("uploadId") ? "s3:AbortMultipartUpload" : "s3:DeleteObject"};
  }
  if (request.method != Method::kGet) return {"write it", "s3:PutObject"};
  if (!request.key.empty()) return {"read it", "s3:GetObject"};
  return {"list it", request.query.contains("uploads") ? "s3:ListBucketMultipartUploads" : "s3:ListBucket"};
}

}  // namespace

S3Client::S3Client(S3Settings settings, std::string bucket)
    : settings_(std::move(settings)),
      bucket_(std::move(bucket)),
      credentials_(settings_.credentials, settings_.profile),
      region_(settings_.region) {}

std::string S3Client::location(std::string_view key) const { return fmt::format("s3://{}/{}", bucket_, key); }

S3Answer S3Client::send(S3Request& request) {
  const Backoff fresh_backoff(settings_.attempts, settings_.first_pause);
  Backoff backoff = fresh_backoff;
  for (int corrections = 0;;) {
    const auto is_brief = [&] {
      return request.effort == S3Effort::kOnce || (request.effort == S3Effort::kIfReachable && !has_answered_);
    };
    const std::string asked_region = region();
    Credentials credentials = credentials_.current();
    HttpResponse response = attempt(request, credentials, asked_region, is_brief());
    if (response.status != 0) has_answered_ = true;
    if (request.after_attempt && request.after_attempt(request, response)) backoff = fresh_backoff;
    S3Answer answer = S3Answer::read(std::move(response), request.result, std::move(credentials));
    if (answer.succeeded()) return answer;

    const bool moved = !answer.region.empty() && answer.region != asked_region;
    if (moved) {
      const std::scoped_lock lock(mutex_);
      region_ = answer.region;
    }
    if (answer.has_expired_credentials()) note_expiry(answer.credentials);
    const bool renewed = answer.http.status / 100 == 4 && credentials_.current() != answer.credentials;
    if ((moved || renewed) && ++corrections <= kMostCorrections) continue;

    const bool may_pass = answer.is_transient() || (answer.has_expired_credentials() && credentials_.can_change());
    if (!may_pass || is_brief() || backoff.is_spent()) return answer;
    if (!is_errand_thread)
      log::warning("{}: cannot {}: {}; trying again", place_of(request), operation_of(request).verb, answer.summary());
    backoff.wait_after(answer.http);
  }
}

S3Answer S3Client::require(S3Request request) {
  S3Answer answer = send(request);
  if (!answer.succeeded()) fail(request, answer);
  return answer;
}

void S3Client::fail(const S3Request& request, const S3Answer& answer) {
  const Operation operation = operation_of(request);
  const std::string origin = S3Address::of(settings_, region(), bucket_, "").origin();
  answer.fail(place_of(request), fmt::format("cannot {} at {}", operation.verb, origin), operation.permission);
}

HttpResponse S3Client::attempt(const S3Request& request, const Credentials& credentials, const std::string& region,
                               bool brief) {
  const S3Address address = S3Address::of(settings_, region, bucket_, request.key);
  const std::string query = canonical_query(request.query);
  HttpFields headers = request.headers;
  headers["host"] = address.host;
  if (request.method == Method::kPut || request.method == Method::kPost) {
    headers.try_emplace("content-type", "application/octet-stream");
  }
  // A bucket with Object Lock insists on a checksum, and this is the one that every server knows.
  if (request.method == Method::kPut) {
    if (std::string md5 = md5_base64(request.body); !md5.empty()) headers["content-md5"] = std::move(md5);
  }
  if (!credentials.is_anonymous()) {
    headers =
        signed_headers({name_of(request.method), address.path, query, std::move(headers), sha256_hex(request.body)},
                       credentials, region, std::time(nullptr));
  }

  HttpRequest http{.method = request.method,
                   .url = address.origin() + address.path + (query.empty() ? "" : "?") + query,
                   .connect_timeout = brief ? settings_.brief_connect_timeout : settings_.connect_timeout,
                   .stall_timeout = brief ? settings_.stall_timeout / 2 : settings_.stall_timeout,
                   .on_body = request.on_body,
                   .body = request.body,
                   .certificates = settings_.certificates};
  for (const auto& [name, value] : headers) http.headers.push_back(fmt::format("{}: {}", name, value));

  HttpClient connection;
  if (const std::scoped_lock lock(mutex_); !idle_connections_.empty()) {
    connection = std::move(idle_connections_.back());
    idle_connections_.pop_back();
  }
  HttpResponse response = connection.send(http);
  const std::scoped_lock lock(mutex_);
  idle_connections_.push_back(std::move(connection));
  return response;
}

std::string S3Client::place_of(const S3Request& request) const {
  const auto prefix = request.query.find("prefix");
  return location(prefix == request.query.end() ? request.key : prefix->second);
}

std::string S3Client::region() {
  const std::scoped_lock lock(mutex_);
  return region_;
}

}  // namespace trireme
