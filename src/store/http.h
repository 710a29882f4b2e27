#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trireme {

using Milliseconds = std::chrono::milliseconds;

struct HttpResponse {
  int status = 0;                                           // 0 if no answer came
  std::map<std::string, std::string, std::less<>> headers;  // by lower-case name
  std::string failure;                                      // why the exchange did not complete; empty if it did
  std::string body;                                         // unless `on_body` took it; one of over 16 MiB is a failure
  bool was_connected = false;                               // the server was reached, whether or not it answered

  std::string header(std::string_view name) const;                   // empty if absent
  std::optional<int64_t> header_count(std::string_view name) const;  // if it is a whole number, 0 or more

  // How long the server asks to be left alone: by Retry-After, up to a minute, or by the Hub's
  // `RateLimit: "api";r=0;t=SECONDS`, up to ten. Zero if it does not say.
  std::chrono::seconds asked_pause() const;

  bool succeeded() const { return failure.empty() && status / 100 == 2; }
  bool is_redirect() const { return status / 100 == 3 && headers.contains("location"); }
  // The network or the server failed in a way that may pass.
  bool is_transient() const { return !failure.empty() || status == 408 || status == 429 || status >= 500; }
  std::string summary() const;  // the failure, or "the server answered 503"
};

struct HttpRequest {
  enum class Method { kHead, kGet, kPut, kPost, kDelete };

  Method method;
  std::string url;
  std::vector<std::string> headers;  // "Name: value"
  Milliseconds connect_timeout;
  Milliseconds stall_timeout;  // the longest time in which no byte of either body moves
  // Takes the body of a 2xx answer piece by piece; false stops the transfer. What it throws reaches the caller.
  std::function<bool(const HttpResponse&, std::string_view piece)> on_body;
  std::string_view body;     // of a PUT or POST
  std::string certificates;  // a file of them, in place of the environment's
};

const char* name_of(HttpRequest::Method method);  // "GET"

// One request at a time, over connections that it keeps open. It honours http_proxy, https_proxy, all_proxy and
// no_proxy in either case, and the certificates in SSL_CERT_FILE, REQUESTS_CA_BUNDLE, CURL_CA_BUNDLE and SSL_CERT_DIR.
// It follows no redirects, because only the caller knows which hosts may see its credentials.
class HttpClient {
 public:
  // A failure of the network is reported in the response, not thrown. Beats the pulse, since the wait is bounded.
  HttpResponse send(const HttpRequest& request);

 private:
  struct CloseHandle {
    void operator()(void* handle) const;
  };

  std::unique_ptr<void, CloseHandle> handle_;  // made on first use: starting TLS takes milliseconds
};

// Paces the attempts at one task. Pauses double up to 20 s, less a random part that keeps ranks from asking in step.
// They last at least as long as the server asks.
class Backoff {
 public:
  Backoff(int attempts, Milliseconds first_pause) : retries_left_(attempts - 1), pause_(first_pause) {}

  // Sleeps, beating the pulse, and returns true, or returns false at once if `failed` was the last attempt.
  bool wait_after(const HttpResponse& failed);
  bool is_spent() const { return retries_left_ <= 0; }

 private:
  int retries_left_;
  Milliseconds pause_;
};

}  // namespace trireme
