#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "store/http.h"
#include "store/s3/answer.h"
#include "store/s3/settings.h"
#include "store/s3/signature.h"

namespace trireme {

enum class S3Effort {
  kRetries,
  kIfReachable,  // one brief attempt, unless the server has answered before: for when a cache can stand in
  kOnce,         // one brief attempt
};

struct S3Request {
  HttpRequest::Method method;
  std::string key;  // empty for the bucket itself
  HttpFields query;
  HttpFields headers;  // by lower-case name
  std::string_view body;
  std::string_view result;  // the XML element that a success holds, if any
  S3Effort effort = S3Effort::kRetries;
  std::function<bool(const HttpResponse&, std::string_view piece)> on_body;
  // Sees each attempt's response, may mark it as failed, and may change the request for the next one.
  // Returns true if the attempt got further than those before, which makes it free.
  std::function<bool(S3Request&, HttpResponse&)> after_attempt;
};

// Signed requests about one bucket. It learns the bucket's region from the server, but follows no redirect, so
// credentials go to the configured endpoint only. Threads may share one.
class S3Client {
 public:
  S3Client(S3Settings settings, std::string bucket);

  const S3Settings& settings() const { return settings_; }
  std::string location(std::string_view key) const;  // "s3://bucket/key"

  // Repeats the request while it fails in a way that may pass, and returns the last answer.
  S3Answer send(S3Request& request);
  // The same, but anything other than a success is thrown.
  S3Answer require(S3Request request);
  [[noreturn]] void fail(const S3Request& request, const S3Answer& answer);

 private:
  HttpResponse attempt(const S3Request& request, const Credentials& credentials, const std::string& region, bool brief);
  std::string place_of(const S3Request& request) const;
  std::string region();

  S3Settings settings_;
  std::string bucket_;
  CredentialSource credentials_;
  std::atomic<bool> has_answered_ = false;

  std::mutex mutex_;
  std::string region_;
  std::vector<HttpClient> idle_connections_;
};

}  // namespace trireme
