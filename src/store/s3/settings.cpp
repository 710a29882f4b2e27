#include "store/s3/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>

#include "base/error.h"
#include "base/strings.h"
#include "base/wording.h"
#include "store/url.h"
#include "store/variables.h"
#include "store/words.h"

namespace trireme {
namespace {

constexpr int kMostAttempts = 10'000;

struct Setting {
  std::string value;
  std::string place;

  [[noreturn]] void refuse(std::string_view expected) const {
    throw InputError(place, fmt::format("\"{}\" is not {}", shorten(value), expected), "correct or remove the setting");
  }
};

// The first of the variables that is set, or else the first of the profile's settings.
std::optional<Setting> find_setting(std::initializer_list<const char*> variables, const AwsProfile& profile,
                                    std::initializer_list<const char*> settings) {
  if (const char* name = first_set(variables)) return Setting{std::string(stripped(*environment_variable(name))), name};
  for (const char* name : settings) {
    if (!profile[name].empty()) return Setting{profile[name], profile.place_of(name)};
  }
  return std::nullopt;
}

std::string read_s3_endpoint(const AwsProfile& profile) {
  auto endpoint =
      find_setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, profile, {"s3.endpoint_url", "endpoint_url"});
  if (!endpoint || is_on("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")) return {};
  std::string& url = endpoint->value;
  while (url.ends_with('/')) url.pop_back();
  // The value is not shown, since it may hold a password.
  if (url.find("://") == std::string::npos || url.find_first_of("@?#") != std::string::npos || !origin_of(url)) {
    throw InputError(endpoint->place, "the endpoint is not a plain http or https URL",
                     "write it as https://host or https://host:port, with no password or query");
  }
  return url;
}

}  // namespace

S3Settings S3Settings::from_environment() {
  S3Settings settings{.credentials = Credentials::from_environment(), .profile = AwsProfileSource::from_environment()};
  const AwsProfile profile = AwsProfile::read(settings.profile);
  settings.endpoint = read_s3_endpoint(profile);
  if (const auto style = find_setting({}, profile, {"s3.addressing_style"}); style && style->value != "auto") {
    if (style->value != "virtual" && style->value != "path") style->refuse("auto, virtual or path");
    settings.bucket_in_host = style->value == "virtual";
  }
  if (const auto region = find_setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, profile, {"region"})) {
    if (!is_region(region->value)) region->refuse("a region, such as eu-west-1");
    settings.region = region->value;
  }
  if (const auto attempts = find_setting({"AWS_MAX_ATTEMPTS"}, profile, {"max_attempts"})) {
    const int64_t count = parse_count(attempts->value).value_or(0);
    if (count < 1) attempts->refuse("a number of attempts, 1 or more");
    settings.attempts = static_cast<int>(std::min<int64_t>(count, kMostAttempts));
  }
  if (const auto bundle = find_setting({"AWS_CA_BUNDLE"}, profile, {"ca_bundle"})) {
    settings.certificates = expand_home(bundle->value);
    if (std::error_code ignored; !fs::is_regular_file(settings.certificates, ignored)) bundle->refuse("a file");
  }
  settings.stall_timeout = read_timeout("TRIREME_S3_TIMEOUT", settings.stall_timeout);
  return settings;
}

bool is_region(std::string_view text) { return is_word(text, "-") && text.size() <= 63; }

}  // namespace trireme
