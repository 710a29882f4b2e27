#include "store/hub/settings.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <initializer_list>

#include "base/error.h"
#include "base/wording.h"
#include "store/url.h"

namespace trireme {
namespace {

constexpr double kLongestTimeoutSeconds = 600;

bool is_on(const char* name) {
  const std::string value = environment_variable(name).value_or("");
  const auto equals = [&](const char* word) { return ::strcasecmp(value.c_str(), word) == 0; };
  return equals("1") || equals("on") || equals("yes") || equals("true");
}

// The first of the variables that is set; null if none is.
const char* first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (environment_variable(name)) return name;
  }
  return nullptr;
}

fs::path path_from(std::initializer_list<const char*> names, const fs::path& fallback) {
  const char* name = first_set(names);
  return name != nullptr ? expand_home(*environment_variable(name)) : fallback;
}

fs::path hugging_face_home() {
  if (first_set({"HF_HOME", "XDG_CACHE_HOME", "HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) == nullptr) {
    throw InputError("HOME", "it is not set, so the Hugging Face cache has no place", "set HF_HOME to a folder");
  }
  return path_from({"HF_HOME"}, path_from({"XDG_CACHE_HOME"}, expand_home("~/.cache")) / "huggingface");
}

std::string read_endpoint() {
  std::string endpoint = environment_variable("HF_ENDPOINT").value_or("https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  // The value is not shown, since it may hold a password.
  if (!origin_of(endpoint)) {
    throw InputError("HF_ENDPOINT", "it is not an http or https URL", "write it as https://host, or unset it");
  }
  return endpoint;
}

Milliseconds read_timeout(const char* name, Milliseconds fallback) {
  const auto text = environment_variable(name);
  if (!text) return fallback;
  char* end = nullptr;
  const double seconds = std::strtod(text->c_str(), &end);
  if (*end != '\0' || !(seconds >= 0)) {
    throw InputError(name, fmt::format("\"{}\" is not a number of seconds", shorten(*text)), "correct or unset it");
  }
  if (seconds == 0) return fallback;
  return Milliseconds(std::llround(std::ceil(1000 * std::min(seconds, kLongestTimeoutSeconds))));
}

void read_token(const fs::path& home, HubSettings& settings) {
  std::string& token = settings.token;
  const fs::path file = path_from({"HF_TOKEN_PATH"}, home / "token");
  if (const char* name = first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) {
    token = *environment_variable(name);
    settings.token_source = name;
  } else {
    try {
      token = read_file(file);
      settings.token_source = file.string();
    } catch (const InputError&) {
      return;  // there is none, or it is another user's in a shared HF_HOME; public models need none
    }
  }
  constexpr const char* kSpace = " \t\r\n";
  token.erase(0, token.find_first_not_of(kSpace));
  token.erase(token.find_last_not_of(kSpace) + 1);
  if (std::ranges::any_of(token, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    throw InputError(settings.token_source, "the token holds a space, a line break or a character that is not ASCII",
                     "copy it again from https://huggingface.co/settings/tokens");
  }
}

}  // namespace

HubSettings HubSettings::from_environment() {
  HubSettings settings;
  const fs::path home = hugging_face_home();
  settings.cache = fs::absolute(path_from({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"));
  settings.use_symlinks = !is_on("HF_HUB_DISABLE_SYMLINKS");

  if (const char* name = first_set({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); name != nullptr && is_on(name)) {
    settings.offline_variable = name;
    return settings;
  }
  settings.endpoint = read_endpoint();
  settings.metadata_timeout = read_timeout("HF_HUB_ETAG_TIMEOUT", settings.metadata_timeout);
  settings.stall_timeout = read_timeout("HF_HUB_DOWNLOAD_TIMEOUT", settings.stall_timeout);
  if (!is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) read_token(home, settings);
  return settings;
}

}  // namespace trireme
