#include "store/hub/client.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "store/hub/refusal.h"
#include "store/url.h"
#include "store/words.h"

namespace trireme {
namespace {

using Clock = std::chrono::steady_clock;
using Method = HttpRequest::Method;

constexpr int kMostRedirects = 10;
constexpr int kFirstContactAttempts = 3;
constexpr size_t kLongestEtag = 128;
constexpr const char* kFileList = "the list of files";
constexpr const char* kCheckEndpoint =
    "check that HF_ENDPOINT names a Hugging Face Hub and that no proxy answers in its place";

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

bool never_enough(const HttpResponse& /*redirect*/) { return false; }

// The query of the next page, from `Link: <URL?QUERY>; rel="next"`; empty on the last page. The rest of that URL is
// not used, because a mirror passes on the Hub's own.
std::string next_query(const HttpResponse& page) {
  const std::string links = page.header("link");
  const size_t relation = links.find("rel=\"next\"");
  if (relation == std::string::npos) return {};
  const size_t end = links.rfind('>', relation);
  const size_t start = links.find('?', links.rfind('<', end));
  return start < end ? links.substr(start + 1, end - start - 1) : std::string();
}

bool means_no_such_file(const HttpResponse& response) {
  const std::string code = response.header("x-error-code");
  return response.status == 404 && (code.empty() || code == "EntryNotFound");
}

std::string bare_hub_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

}  // namespace

HubClient::HubClient(HubName name, HubSettings settings) : name_(std::move(name)), settings_(std::move(settings)) {}

std::optional<std::string> HubClient::current_commit(std::string_view file, Effort effort) {
  const HttpResponse response = ask(Method::kHead, url_of(name_.revision, file), file, effort, names_commit);
  if (response.status == 404 && !names_commit(response)) return std::nullopt;
  std::string commit = response.header("x-repo-commit");
  if (!is_commit(commit)) reject_answer(file, "X-Repo-Commit");
  return commit;
}

HubClient::Entry HubClient::describe(std::string_view commit, std::string_view file) {
  const HttpResponse response = ask(Method::kHead, url_of(commit, file), file, Effort::kRetries, describes_blob);
  if (names_commit(response) && response.header("x-repo-commit") != commit) reject_answer(file, "X-Repo-Commit");
  if (response.status == 404) return {.absence_is_final = response.header("x-error-code") == "EntryNotFound"};

  const auto linked_or = [&](const char* linked, const char* own) {
    return response.headers.contains(linked) ? linked : own;
  };
  std::string etag = bare_hub_etag(response.header(linked_or("x-linked-etag", "etag")));
  if (!is_word(etag, "-") || etag.size() > kLongestEtag) reject_answer(file, "ETag");
  const std::optional<int64_t> size = response.header_count(linked_or("x-linked-size", "content-length"));
  if (!size) reject_answer(file, "Content-Length");
  return {.blob = Blob{std::move(etag), *size}};
}

Listing HubClient::list(std::string_view commit, std::string_view folder, Depth depth) {
  const std::string url =
      fmt::format("{}/api/{}/{}/tree/{}{}{}", settings_.endpoint, name_.is_dataset ? "datasets" : "models",
                  name_.repository, commit, folder.empty() ? "" : "/", percent_encode(folder));
  Listing listing;
  std::set<std::string> asked;
  for (std::string query = depth == Depth::kAnyDepth ? "recursive=true" : "recursive=false"; !query.empty();) {
    if (!asked.insert(query).second) reject_answer(kFileList, "Link");
    const HttpResponse page =
        ask(Method::kGet, fmt::format("{}?{}", url, query), kFileList, Effort::kRetries, never_enough);
    if (page.status == 404) {
      if (asked.size() == 1 && page.header("x-error-code") == "EntryNotFound") break;
      throw InputError(name_.shown(), fmt::format("{} does not list the files", settings_.origin()),
                       "check the name and HF_ENDPOINT; through a mirror that has no lists, name each file");
    }
    const Json entries = Json::parse(page.body, fmt::format("{}: {}", name_.shown(), kFileList), kCheckEndpoint);
    for (const Json& entry : entries.items()) {
      if (entry["type"].string() != "file") continue;
      const Json path = entry["path"];
      if (!stays_inside_folder(path.string())) path.fail(path.shown() + " is not a file inside the repository");
      listing.push_back({path.string(), entry["size"].integer(), entry["oid"].string_or("")});
    }
    query = next_query(page);
  }
  std::ranges::sort(listing, {}, &ListedFile::name);
  return listing;
}

HttpResponse HubClient::get(std::string_view commit, std::string_view file, int64_t offset,
                            std::function<bool(const HttpResponse&, std::string_view)> on_body) {
  HttpRequest request{.method = Method::kGet,
                      .url = url_of(commit, file),
                      .connect_timeout = settings_.connect_timeout,
                      .stall_timeout = settings_.stall_timeout,
                      .on_body = std::move(on_body)};
  if (offset > 0) request.headers.push_back(fmt::format("Range: bytes={}-", offset));
  HttpResponse response = follow_redirects(request, never_enough);
  // From the storage behind the Hub these mean that a signed link has expired, and the next attempt gets a new one.
  const bool denied = response.status == 401 || response.status == 403;
  if (denied && origin_of(request.url) == settings_.origin()) {
    throw explain_refusal(response, name_, settings_);
  }
  return response;
}

std::string HubClient::url_of(std::string_view revision, std::string_view file) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, name_.path(), percent_encode(revision),
                     percent_encode(file, "/"));
}

// Leaves the last URL in `request`.
HttpResponse HubClient::follow_redirects(HttpRequest& request, const IsEnough& is_enough) {
  HttpResponse response;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    HttpRequest hop = request;
    hop.headers.emplace_back("Accept-Encoding: identity");  // sizes and ranges count the file's own bytes
    if (!settings_.token.empty() && origin_of(hop.url) == settings_.origin()) {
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
HttpResponse HubClient::ask(Method method, const std::string& url, std::string_view about, Effort effort,
                            const IsEnough& is_enough) {
  const bool quick = effort == Effort::kOneQuickTry;
  const Milliseconds contact_timeout = quick ? settings_.cached_contact_timeout : settings_.first_contact_timeout;
  const Clock::time_point start = Clock::now();
  Backoff backoff(quick ? 1 : settings_.attempts, settings_.first_pause);
  for (int attempt = 1;; ++attempt) {
    HttpRequest request{.method = method,
                        .url = url,
                        .connect_timeout = settings_.connect_timeout,
                        .stall_timeout = settings_.metadata_timeout};
    if (!has_answered_) request.stall_timeout = std::min(request.stall_timeout, contact_timeout);
    HttpResponse response = follow_redirects(request, is_enough);
    has_answered_ = has_answered_ || response.status != 0;
    was_reached_ = was_reached_ || has_answered_ || response.was_connected;

    if (!response.is_transient()) {
      if (response.succeeded() || response.is_redirect() || means_no_such_file(response)) return response;
      throw explain_refusal(response, name_, settings_);
    }
    // A node with no route to the Hub should say so in seconds; a Hub that has answered gets every attempt.
    const bool out_of_reach =
        !has_answered_ && (attempt >= kFirstContactAttempts || Clock::now() - start >= contact_timeout);
    if (out_of_reach || !backoff.wait_after(response)) give_up(about, response);
  }
}

void HubClient::give_up(std::string_view file, const HttpResponse& last) const {
  const std::string hub = settings_.origin();
  if (!has_answered_) {
    throw InputError(
        name_.shown(), fmt::format("cannot reach {} for {}: {}", hub, file, last.summary()),
        fmt::format("check the network, HTTPS_PROXY and SSL_CERT_FILE; or run `trireme prepare` on a machine that "
                    "has a network and shares HF_HOME{}",
                    name_.folder_hint()));
  }
  throw RunError(name_.shown(), fmt::format("asking {} for {} failed: {}", hub, file, last.summary()),
                 last.status == 429 ? "wait a few minutes, or set HF_TOKEN, which raises the Hub's rate limit"
                                    : "try again later");
}

void HubClient::reject_answer(std::string_view file, std::string_view header) const {
  throw InputError(name_.shown(),
                   fmt::format("the answer from {} about {} has no valid {} header", settings_.origin(), file, header),
                   kCheckEndpoint);
}

}  // namespace trireme
