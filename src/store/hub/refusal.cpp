#include "store/hub/refusal.h"

#include <fmt/format.h>

#include "base/wording.h"

namespace trireme {
namespace {

constexpr const char* kLogIn = "set HF_TOKEN or run `hf auth login`";

// The server's own words, less the token if it echoes that.
std::string quoted_reason(const HttpResponse& response, const std::string& token) {
  std::string reason = response.header("x-error-message");
  if (reason.empty() || (!token.empty() && reason.find(token) != std::string::npos)) return {};
  return fmt::format(" (\"{}\")", shorten(reason, 300));
}

}  // namespace

HubRefusal explain_refusal(const HttpResponse& response, const HubName& name, const HubSettings& settings) {
  const std::string code = response.header("x-error-code");
  const std::string hub = settings.origin();
  const std::string page = fmt::format("{}/{}", hub, name.path());
  const bool has_token = !settings.token.empty();
  const std::string access = has_token ? fmt::format("the token in {} has no access to it", settings.token_source)
                                       : std::string("no token is set");

  if (code == "GatedRepo") {
    return {name.shown(), fmt::format("the {} is gated, and {}", name.noun(), access),
            has_token ? fmt::format("ask for access at {} from the token's account; a fine-grained token also needs "
                                    "the permission to read gated repositories",
                                    page)
                      : fmt::format("accept its terms at {}, then {}", page, kLogIn)};
  }
  if (code == "RevisionNotFound") {
    return {name.shown(), fmt::format("the repository has no revision \"{}\"", name.revision),
            fmt::format("choose a branch, tag or commit that {} lists", page)};
  }
  if (has_token && response.status == 401 && code != "RepoNotFound") {
    return {name.shown(),
            fmt::format("the Hub rejects the token in {}{}", settings.token_source,
                        quoted_reason(response, settings.token)),
            fmt::format("make a new one at {}/settings/tokens, then {}", hub, kLogIn)};
  }
  // To a stranger, the Hub gives the same 401 for a private repository and for none.
  if (code == "RepoNotFound" || response.status == 401 || response.status == 404) {
    return unknown_repository(name, fmt::format("{} has no such repository, or it is private and {}", hub, access));
  }
  return {name.shown(),
          fmt::format("{} refuses the request with status {}{}", hub, response.status,
                      quoted_reason(response, settings.token)),
          fmt::format("check the name, and that you can open {}; if it needs an account, {}; or name a local copy",
                      page, kLogIn)};
}

HubRefusal unknown_repository(const HubName& name, std::string_view problem) {
  return {
      name.shown(), fmt::format("{}{}", name.is_dataset ? "" : "there is no such folder, and ", problem),
      fmt::format("check the spelling; for a private {}, {} with an account that can read it", name.noun(), kLogIn)};
}

}  // namespace trireme
