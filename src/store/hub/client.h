#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "store/http.h"
#include "store/hub/blob.h"
#include "store/hub/name.h"
#include "store/hub/settings.h"
#include "store/listing.h"

namespace trireme {

// Requests about one repository. All but `list` go to ENDPOINT/REPOSITORY/resolve/REVISION/FILE, which every mirror
// serves. The token goes to the endpoint's origin only, wherever redirects lead.
//
// A refusal throws HubRefusal. A Hub that has never answered throws InputError, one that keeps failing RunError.
class HubClient {
 public:
  enum class Effort { kOneQuickTry, kRetries };

  struct Entry {
    std::optional<Blob> blob;       // nothing if there is no such file
    bool absence_is_final = false;  // the Hub said so; a mirror's bare 404 may only mean that it has no copy yet
  };

  HubClient(HubName name, HubSettings settings);

  const HubName& name() const { return name_; }
  const HubSettings& settings() const { return settings_; }
  // Whether some request got through to the Hub, which tells a slow Hub from a node with no network.
  bool was_reached() const { return was_reached_; }

  // The commit that the revision names now, learnt by asking after any `file`. Nothing after a bare 404.
  std::optional<std::string> current_commit(std::string_view file, Effort effort);

  Entry describe(std::string_view commit, std::string_view file);

  // The files in a folder, sorted, with names that are safe in a path; "" is the top. An absent folder has none.
  Listing list(std::string_view commit, std::string_view folder, Depth depth);

  // One attempt at the bytes from `offset` on. Failures other than a refusal are left in the response.
  HttpResponse get(std::string_view commit, std::string_view file, int64_t offset,
                   std::function<bool(const HttpResponse&, std::string_view)> on_body);

 private:
  using IsEnough = std::function<bool(const HttpResponse&)>;

  std::string url_of(std::string_view revision, std::string_view file) const;
  HttpResponse follow_redirects(HttpRequest& request, const IsEnough& is_enough);
  HttpResponse ask(HttpRequest::Method method, const std::string& url, std::string_view about, Effort effort,
                   const IsEnough& is_enough);
  [[noreturn]] void give_up(std::string_view file, const HttpResponse& last) const;
  [[noreturn]] void reject_answer(std::string_view file, std::string_view header) const;

  HubName name_;
  HubSettings settings_;
  HttpClient http_;
  bool has_answered_ = false;
  bool was_reached_ = false;
};

}  // namespace trireme
