#include "store/hub/snapshot.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "store/hub/download.h"
#include "store/hub/pins.h"
#include "store/hub/refusal.h"
#include "store/words.h"

namespace trireme {
namespace {

// Every model has this file, and a gated repository withholds it.
constexpr std::string_view kConfigFile = "config.json";
// Data sets have no such file, but every repository starts with this one.
constexpr std::string_view kAttributesFile = ".gitattributes";

}  // namespace

HubSnapshot::HubSnapshot(const HubName& name, const HubSettings& settings, OnDownload on_download)
    : hub_(pinned(name), settings), cache_(settings, name), on_download_(std::move(on_download)) {
  if (is_commit(hub_.name().revision)) commit_ = hub_.name().revision;
}

bool HubSnapshot::fetch(std::string_view file, Need need) {
  const std::optional<bool> cached = answer_from_cache(file, need);
  if (cached == false) return false;
  if (!cached.has_value()) {
    const std::optional<Blob> blob = ask_hub(file, need);
    if (!blob) return false;
    cache_.add(*commit_, file, *blob,
               [&](const fs::path& partial) { download(hub_, *commit_, file, *blob, partial, on_download_); });
  }
  // Only now, so that the revision never leads from a usable snapshot to an empty one.
  if (!cache_stands_in_) cache_.record_commit(hub_.name().revision, *commit_);
  note_commit(hub_.name(), *commit_);
  return true;
}

bool HubSnapshot::has(std::string_view file) {
  const std::optional<bool> cached = answer_from_cache(file, Need::kOptional);
  return cached.has_value() ? *cached : ask_hub(file, Need::kOptional).has_value();
}

Listing HubSnapshot::list(std::string_view subfolder, Depth depth) {
  folder();  // chooses the commit
  const fs::path saved = cache_.listing_file(*commit_, subfolder, depth);
  const auto is_safe = [](const ListedFile& file) { return stays_inside_folder(file.name); };
  if (auto listing = load_listing(saved); listing && std::ranges::all_of(*listing, is_safe)) return std::move(*listing);
  if (!hub_.settings().offline_variable.empty()) fail_offline(subfolder.empty() ? "the list of files" : subfolder);
  Listing listing = hub_.list(*commit_, subfolder, depth);
  save_listing(saved, listing);
  return listing;
}

fs::path HubSnapshot::fetch_listed(std::string_view file) {
  if (fetch(file, Need::kRequired)) return folder() / file;
  throw RunError(fmt::format("{}/{}", hub_.name().shown(), file), "the Hub lists this file but does not serve it",
                 "try again, or through another HF_ENDPOINT");
}

fs::path HubSnapshot::folder() {
  if (!commit_) choose_commit(hub_.name().is_dataset ? kAttributesFile : kConfigFile);
  if (!commit_) throw unknown_repository(hub_.name(), "the Hub has no such repository or revision");
  return cache_.snapshot(*commit_);
}

// Whether the file exists, or nothing if the Hub has to be asked.
std::optional<bool> HubSnapshot::answer_from_cache(std::string_view file, Need need) {
  if (absent_.contains(file)) return false;
  // A commit's files never change, so one that the user names needs no request while the cache has the answers.
  const bool answered = commit_ && (cache_.has(*commit_, file) || cache_.is_known_absent(*commit_, file));
  if (!commit_is_chosen_ && !answered) choose_commit(file);

  if (!commit_) {
    absent_.emplace(file);
    return false;
  }
  if (cache_.has(*commit_, file)) return true;
  if (cache_.is_known_absent(*commit_, file)) return false;
  if (need == Need::kOptional && (hub_is_ruled_out_ || cache_.was_lately_not_served(*commit_, file))) return false;
  return std::nullopt;
}

std::optional<Blob> HubSnapshot::ask_hub(std::string_view file, Need need) {
  if (!hub_.settings().offline_variable.empty()) fail_offline(file);
  HubClient::Entry entry;
  try {
    entry = hub_.describe(*commit_, file);
  } catch (const Error& error) {
    if (need == Need::kRequired || !cache_stands_in_) throw;
    if (hub_.was_reached() && dynamic_cast<const HubRefusal*>(&error) == nullptr) {
      throw RunError("", fmt::format("{}; the cache does not say whether that file exists", error.what()),
                     "try again later, or set HF_HUB_OFFLINE=1 to do with the cached files");
    }
    hub_is_ruled_out_ = true;
    return std::nullopt;
  }
  if (entry.blob) return std::move(entry.blob);
  absent_.emplace(file);
  if (entry.absence_is_final) {
    cache_.record_absence(*commit_, file);
  } else {
    cache_.record_not_served(*commit_, file);
  }
  return std::nullopt;
}

// Leaves the choice open if a mirror has no such file and does not say of which commit.
void HubSnapshot::choose_commit(std::string_view file) {
  const std::optional<std::string> cached = cache_.commit_of(hub_.name().revision);
  if (!hub_.settings().offline_variable.empty()) {
    if (!cached) fail_offline(file);
    return use_cache_alone(*cached, "");
  }

  std::optional<std::string> current;
  try {
    current = hub_.current_commit(file, cached ? HubClient::Effort::kOneQuickTry : HubClient::Effort::kRetries);
  } catch (const HubRefusal& refusal) {
    // A compute node may lack the token that fetched the model. But a cached licence alone must not hide a refusal.
    if (!cached || !(hub_.name().is_dataset || cache_.has(*cached, file) || cache_.has(*cached, kConfigFile))) throw;
    return use_cache_alone(*cached, refusal.what());
  } catch (const Error& error) {
    if (!cached) throw;
    use_cache_alone(*cached, error.what());
    hub_is_ruled_out_ = false;  // one quick try does not show that
    return;
  }

  if (cached && !current && cache_.has(*cached, file)) {
    use_cache_alone(*cached, fmt::format("{}: the Hub no longer serves {}", hub_.name().shown(), file));
  } else if (cached && current && current != cached && !cache_.is_writable()) {
    use_cache_alone(*cached, fmt::format("{}: the Hub has a newer commit, but {} cannot be written",
                                         hub_.name().shown(), cache_.folder().string()));
  } else {
    if (!commit_) commit_ = std::move(current);
    commit_is_chosen_ = commit_.has_value();
  }
}

void HubSnapshot::use_cache_alone(const std::string& commit, std::string_view reason) {
  if (!reason.empty()) log::warning("{}; using the cached commit {}", reason, commit.substr(0, 12));
  commit_ = commit;
  commit_is_chosen_ = true;
  cache_stands_in_ = true;
  hub_is_ruled_out_ = true;
}

void HubSnapshot::fail_offline(std::string_view file) const {
  const std::string& variable = hub_.settings().offline_variable;
  throw InputError(
      hub_.name().shown(),
      fmt::format("{} is not in the cache at {}, and {} forbids downloading it", file, hub_.settings().cache.string(),
                  variable),
      fmt::format("unset {}, or run `trireme prepare` on a machine that has a network and shares HF_HOME{}", variable,
                  hub_.name().folder_hint()));
}

}  // namespace trireme
