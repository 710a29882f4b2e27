#pragma once

#include <string>
#include <string_view>

#include "store/http.h"
#include "store/s3/credentials.h"

namespace trireme {

// The outcome of one request to S3.
struct S3Answer {
  // `result` names the XML element that a success holds, and is empty if it holds none.
  static S3Answer read(HttpResponse http, std::string_view result, Credentials credentials);

  bool succeeded() const { return http.succeeded() && code.empty(); }
  bool is_transient() const;
  bool has_expired_credentials() const;
  bool lacks_object() const { return http.status == 404 && code == "NoSuchKey"; }
  std::string summary() const;  // "the server answered 503 SlowDown ("Please reduce your request rate.")"

  // Throws InputError if the request can never work as things are set up, and otherwise RunError. `problem` is
  // "cannot write to https://host"; `permission` is the one that the request needs.
  [[noreturn]] void fail(std::string_view place, std::string_view problem, std::string_view permission) const;

  HttpResponse http;
  std::string code;         // of an error: "NoSuchKey"
  std::string message;      // the server's words, unless they echo the credentials
  std::string region;       // the bucket's, if the answer names it
  Credentials credentials;  // those that the request carried
};

}  // namespace trireme
