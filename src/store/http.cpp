#include "store/http.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <exception>
#include <random>
#include <sstream>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/pulse.h"
#include "base/strings.h"
#include "base/wording.h"
#include "store/errand.h"

namespace trireme {
namespace {

using Clock = std::chrono::steady_clock;
using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

constexpr size_t kMostKeptBytes = 16 << 20;
constexpr int64_t kLongestRetryAfterSeconds = 60;
constexpr int64_t kLongestRateLimitSeconds = 600;
constexpr Milliseconds kLongestPause{20'000};
constexpr Milliseconds kBeatInterval{250};

// What libcurl's callbacks share during one request.
struct Exchange {
  CURL* handle;
  const HttpRequest& request;
  HttpResponse response;
  Clock::time_point last_heard = Clock::now();
  curl_off_t bytes_sent = 0;
  bool was_connected = false;
  std::exception_ptr thrown;  // exceptions must not unwind through C
};

size_t receive_header(char* data, size_t /*one*/, size_t size, void* context) {
  auto& exchange = *static_cast<Exchange*>(context);
  const std::string_view line(data, size);
  if (line.starts_with("HTTP/")) {  // interim answers, such as 100, come before the real one
    long status = 0;
    curl_easy_getinfo(exchange.handle, CURLINFO_RESPONSE_CODE, &status);
    exchange.response = {.status = static_cast<int>(status)};
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    exchange.response.headers[lower_case(line.substr(0, colon))] = stripped(line.substr(colon + 1));
  }
  return size;
}

size_t receive_body(char* data, size_t /*one*/, size_t size, void* context) {
  auto& exchange = *static_cast<Exchange*>(context);
  bool wanted = false;
  if (exchange.response.status / 100 == 2 && exchange.request.on_body) {
    try {
      wanted = exchange.request.on_body(exchange.response, {data, size});
    } catch (...) {
      exchange.thrown = std::current_exception();
    }
  } else {
    exchange.response.body.append(data, size);
    wanted = exchange.response.body.size() <= kMostKeptBytes;
  }
  exchange.last_heard = Clock::now();
  return wanted ? size : 0;
}

// libcurl's own low-speed limit averages over several seconds, and so notices a stall late.
int abort_if_stalled(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t bytes_sent) {
  auto& exchange = *static_cast<Exchange*>(context);
  if (!is_errand_thread) pulse::beat();
  if (std::exchange(exchange.bytes_sent, bytes_sent) != bytes_sent) exchange.last_heard = Clock::now();
  return Clock::now() - exchange.last_heard > exchange.request.stall_timeout ? 1 : 0;
}

// libcurl calls this once any proxy's tunnel and TLS stand.
int note_connection(void* context, char*, char*, int, int) {
  static_cast<Exchange*>(context)->was_connected = true;
  return CURL_PREREQFUNC_OK;
}

// The seconds until every quota that is used up starts afresh: `"api";r=0;t=55, "pages";r=7;t=200` gives 55.
int64_t seconds_until_reset(const std::string& rate_limit) {
  int64_t longest = 0;
  std::istringstream quotas(rate_limit);
  for (std::string quota; std::getline(quotas, quota, ',');) {
    std::optional<int64_t> remaining;
    std::optional<int64_t> seconds;
    std::istringstream parameters(quota);
    for (std::string text; std::getline(parameters, text, ';');) {
      const std::string_view parameter = stripped(text);
      if (parameter.starts_with("r=")) remaining = parse_count(parameter.substr(2));
      if (parameter.starts_with("t=")) seconds = parse_count(parameter.substr(2));
    }
    if (remaining.value_or(0) == 0) longest = std::max(longest, seconds.value_or(0));
  }
  return longest;
}

CURL* new_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* handle = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (handle == nullptr) throw RunError("", "cannot start libcurl", "check its installation with `curl --version`");
  return handle;
}

// The library leaves these variables to its callers; Python's clients and the curl command read them.
void apply_environment(CURL* handle, std::string_view url) {
  for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
    if (const auto bundle = environment_variable(name)) {
      curl_easy_setopt(handle, CURLOPT_CAINFO, bundle->c_str());
      curl_easy_setopt(handle, CURLOPT_PROXY_CAINFO, bundle->c_str());
      break;
    }
  }
  if (const auto folder = environment_variable("SSL_CERT_DIR")) {
    curl_easy_setopt(handle, CURLOPT_CAPATH, folder->c_str());
  }
  const auto proxy = environment_variable("HTTP_PROXY");
  if (proxy && url.starts_with("http:") && !environment_variable("http_proxy")) {
    curl_easy_setopt(handle, CURLOPT_PROXY, proxy->c_str());
  }
}

void apply_request(CURL* handle, const HttpRequest& request) {
  curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);  // in an S3 key, ".." is a name like any other
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "trireme");
  curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 1L << 19);
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);  // or a timeout would still wait for a stuck name lookup
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(request.connect_timeout.count()));
  if (request.method == HttpRequest::Method::kHead) {
    curl_easy_setopt(handle, CURLOPT_NOBODY, 1L);
    // The stall check may run only once a second. With no body to wait for, this exact limit means the same.
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, static_cast<long>(request.stall_timeout.count()));
  } else if (request.method != HttpRequest::Method::kGet) {
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, name_of(request.method));
  }
  if (request.method == HttpRequest::Method::kPut || request.method == HttpRequest::Method::kPost) {
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, 1L << 19);
  }
  if (!request.certificates.empty()) curl_easy_setopt(handle, CURLOPT_CAINFO, request.certificates.c_str());
}

void attach(Exchange& exchange) {
  curl_easy_setopt(exchange.handle, CURLOPT_HEADERFUNCTION, receive_header);
  curl_easy_setopt(exchange.handle, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(exchange.handle, CURLOPT_WRITEFUNCTION, receive_body);
  curl_easy_setopt(exchange.handle, CURLOPT_WRITEDATA, &exchange);
  curl_easy_setopt(exchange.handle, CURLOPT_XFERINFOFUNCTION, abort_if_stalled);
  curl_easy_setopt(exchange.handle, CURLOPT_XFERINFODATA, &exchange);
  curl_easy_setopt(exchange.handle, CURLOPT_PREREQFUNCTION, note_connection);
  curl_easy_setopt(exchange.handle, CURLOPT_PREREQDATA, &exchange);
  curl_easy_setopt(exchange.handle, CURLOPT_NOPROGRESS, 0L);
}

HeaderList header_list(const std::vector<std::string>& headers) {
  HeaderList list(nullptr, curl_slist_free_all);
  for (const std::string& header : headers) {
    expect(header.find_first_of("\r\n") == std::string::npos, "a header is one line");
    list.reset(curl_slist_append(list.release(), header.c_str()));
  }
  return list;
}

}  // namespace

const char* name_of(HttpRequest::Method method) {
  constexpr std::array kNames = {"HEAD", "GET", "PUT", "POST", "DELETE"};
  return kNames.at(static_cast<size_t>(method));
}

std::string HttpResponse::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

std::optional<int64_t> HttpResponse::header_count(std::string_view name) const { return parse_count(header(name)); }

std::chrono::seconds HttpResponse::asked_pause() const {
  const int64_t retry_after = std::min(header_count("retry-after").value_or(0), kLongestRetryAfterSeconds);
  const int64_t reset = status == 429 ? seconds_until_reset(header("ratelimit")) : 0;
  return std::chrono::seconds(std::max(retry_after, std::min(reset, kLongestRateLimitSeconds)));
}

std::string HttpResponse::summary() const {
  return failure.empty() ? fmt::format("the server answered {}", status) : failure;
}

void HttpClient::CloseHandle::operator()(void* handle) const { curl_easy_cleanup(handle); }

HttpResponse HttpClient::send(const HttpRequest& request) {
  if (!handle_) handle_.reset(new_handle());
  CURL* handle = handle_.get();
  Exchange exchange{.handle = handle, .request = request};
  const HeaderList headers = header_list(request.headers);
  std::array<char, CURL_ERROR_SIZE> detail{};

  apply_environment(handle, request.url);
  apply_request(handle, request);
  attach(exchange);
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode result = curl_easy_perform(handle);
  curl_easy_reset(handle);  // forgets the pointers to this frame and keeps the connections

  if (exchange.thrown) std::rethrow_exception(exchange.thrown);
  exchange.response.was_connected = exchange.was_connected;
  if (result == CURLE_ABORTED_BY_CALLBACK) {
    exchange.response.failure =
        fmt::format("nothing arrived for {:g}s", std::chrono::duration<double>(request.stall_timeout).count());
  } else if (result != CURLE_OK) {
    exchange.response.failure = detail[0] != '\0' ? stripped(detail.data()) : curl_easy_strerror(result);
  }
  return std::move(exchange.response);
}

bool Backoff::wait_after(const HttpResponse& failed) {
  if (is_spent()) return false;
  --retries_left_;
  const std::chrono::seconds asked = failed.asked_pause();
  if (asked > pause_)
    log::info("{}, and asks for a pause of {}", failed.summary(), format_seconds(static_cast<double>(asked.count())));
  std::random_device entropy;
  const Milliseconds spread(std::uniform_int_distribution<int64_t>(0, pause_.count() / 4)(entropy));
  // The own pause comes on top, since the server rounds its seconds and ranks must not return in step.
  for (auto left = asked + pause_ - spread; left.count() > 0; left -= kBeatInterval) {
    std::this_thread::sleep_for(std::min(left, kBeatInterval));
    if (!is_errand_thread) pulse::beat();
  }
  pause_ = std::min(2 * pause_, kLongestPause);
  return true;
}

}  // namespace trireme
