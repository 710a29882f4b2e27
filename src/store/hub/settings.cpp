#include "store/hub/settings.h"

#include <initializer_list>

#include "base/error.h"
#include "base/strings.h"
#include "store/url.h"
#include "store/variables.h"
#include "store/words.h"

namespace trireme {
namespace {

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
  token = std::string(stripped(token));
  if (!is_visible_ascii(token)) {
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

std::string HubSettings::origin() const { return origin_of(endpoint).value(); }

}  // namespace trireme
