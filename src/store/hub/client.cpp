#include "store/hub/client.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "store/hub/refusal.h"
#include "store/url.h"

namespace trireme {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMostRedirects = 10;
constexpr int kFirstContactAttempts = 3;
constexpr size_t kLongestEtag = 128;

// The Hub describes a large file in its redirect, and the storage behind that has an ETag of its own.
// So the earliest answer that has a header wins.
void inherit_description(const HttpResponse& redirect, HttpResponse& next) {
  for (const char* name : {"x-repo-commit", "x-linked-etag", "x-linked-size"}) {
    if (redirect.headers.contains(name)) next.headers[name] = redirect.header(name);
  }
}

bool names_commit(const HttpResponse& response) { return response.headers.contains("x-repo-commit"); }

bool describes_blob(const HttpResponse& response) {
  return response.headers.contains("x-linked-etag") && response.headers.contains("x-linked-size");
}

bool means_no_such_file(const HttpResponse& response) {
  const std::string code = response.header("x-error-code");
  return response.status == 404 && (code.empty() || code == "EntryNotFound");
}

std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

}  // namespace

HubClient::HubClient(HubName name, HubSettings settings) : name_(std::move(name)), settings_(std::move(settings)) {}

std::optional<std::string> HubClient::current_commit(std::string_view file, Effort effort) {
  const HttpResponse response = head(name_.revision, file, effort, names_commit);
  if (response.status == 404 && !names_commit(response)) return std::nullopt;
  std::string commit = response.header("x-repo-commit");
  if (!is_commit(commit)) reject_answer(file, "X-Repo-Commit");
  return commit;
}

HubClient::Entry HubClient::describe(std::string_view commit, std::string_view file) {
  const HttpResponse response = head(commit, file, Effort::kRetries, describes_blob);
  if (names_commit(response) && response.header("x-repo-commit") != commit) reject_answer(file, "X-Repo-Commit");
  if (response.status == 404) return {.absence_is_final = response.header("x-error-code") == "EntryNotFound"};

  const auto linked_or = [&](const char* linked, const char* own) {
    return response.headers.contains(linked) ? linked : own;
  };
  std::string etag = bare_etag(response.header(linked_or("x-linked-etag", "etag")));
  if (!is_word(etag, "-") || etag.size() > kLongestEtag) reject_answer(file, "ETag");
  const std::optional<int64_t> size = response.header_count(linked_or("x-linked-size", "content-length"));
  if (!size) reject_answer(file, "Content-Length");
  return {.blob = Blob{std::move(etag), *size}};
}

HttpResponse HubClient::get(std::string_view commit, std::string_view file, int64_t offset,
                            std::function<bool(const HttpResponse&, std::string_view)> on_body) {
  HttpRequest request{.method = HttpRequest::Method::kGet,
                      .url = url_of(commit, file),
                      .connect_timeout = settings_.connect_timeout,
                      .stall_timeout = settings_.stall_timeout,
                      .on_body = std::move(on_body)};
  if (offset > 0) request.headers.push_back(fmt::format("Range: bytes={}-", offset));
  HttpResponse response = follow_redirects(request, [](const HttpResponse&) { return false; });
  // From the storage behind the Hub these mean that a signed link has expired, and the next attempt gets a new one.
  const bool denied = response.status == 401 || response.status == 403;
  if (denied && origin_of(request.url) == origin_of(settings_.endpoint)) {
    throw explain_refusal(response, name_, settings_);
  }
  return response;
}

std::string HubClient::url_of(std::string_view revision, std::string_view file) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, name_.repository, percent_encode(revision),
                     percent_encode(file, "/"));
}

// Leaves the last URL in `request`.
HttpResponse HubClient::follow_redirects(HttpRequest& request, const IsEnough& is_enough) {
  HttpResponse response;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    HttpRequest hop = request;
    hop.headers.emplace_back("Accept-Encoding: identity");  // sizes and ranges count the file's own bytes
    if (!settings_.token.empty() && origin_of(hop.url) == origin_of(settings_.endpoint)) {
      hop.headers.push_back("Authorization: Bearer " + settings_.token);
    }
    HttpResponse next = http_.send(hop);
    inherit_description(response, next);
    response = std::move(next);
    if (!response.is_redirect() || is_enough(response)) return response;

    std::optional<std::string> target = resolve_url(request.url, response.header("location"));
    if (!target) return {.status = response.status, .failure = "a redirect leads to no http or https URL"};
    request.url = std::move(*target);
  }
  return {.status = response.status, .failure = "there are too many redirects"};
}

// Returns an answer that is a success, a redirect that says enough, or "no such file".
HttpResponse HubClient::head(std::string_view revision, std::string_view file, Effort effort,
                             const IsEnough& is_enough) {
  const bool quick = effort == Effort::kOneQuickTry;
  const Milliseconds contact_timeout = quick ? settings_.cached_contact_timeout : settings_.first_contact_timeout;
  const Clock::time_point start = Clock::now();
  Backoff backoff(quick ? 1 : settings_.attempts, settings_.first_pause);
  for (int attempt = 1;; ++attempt) {
    HttpRequest request{.method = HttpRequest::Method::kHead,
                        .url = url_of(revision, file),
                        .connect_timeout = settings_.connect_timeout,
                        .stall_timeout = settings_.metadata_timeout};
    if (!has_answered_) request.stall_timeout = std::min(request.stall_timeout, contact_timeout);
    HttpResponse response = follow_redirects(request, is_enough);
    has_answered_ = has_answered_ || response.status != 0;

    if (!response.is_transient()) {
      if (response.succeeded() || response.is_redirect() || means_no_such_file(response)) return response;
      throw explain_refusal(response, name_, settings_);
    }
    // A node with no route to the Hub should say so in seconds; a Hub that has answered gets every attempt.
    const bool out_of_reach =
        !has_answered_ && (attempt >= kFirstContactAttempts || Clock::now() - start >= contact_timeout);
    if (out_of_reach || !backoff.wait_after(response)) give_up(file, response);
  }
}

void HubClient::give_up(std::string_view file, const HttpResponse& last) const {
  const std::string hub = origin_of(settings_.endpoint).value();
  if (!has_answered_) {
    throw InputError(name_.shown(), fmt::format("cannot reach {} for {}: {}", hub, file, last.summary()),
                     "check the network, HTTPS_PROXY and SSL_CERT_FILE; or run `hf download` on a machine that "
                     "has a network and shares HF_HOME; if you meant a folder, check its path");
  }
  throw RunError(name_.shown(), fmt::format("asking {} for {} failed: {}", hub, file, last.summary()),
                 last.status == 429 ? "wait a few minutes, or set HF_TOKEN, which raises the Hub's rate limit"
                                    : "try again later");
}

void HubClient::reject_answer(std::string_view file, std::string_view header) const {
  throw InputError(name_.shown(),
                   fmt::format("the answer from {} about {} has no valid {} header",
                               origin_of(settings_.endpoint).value(), file, header),
                   "check that HF_ENDPOINT names a Hugging Face Hub and that no proxy answers in its place");
}

}  // namespace trireme
