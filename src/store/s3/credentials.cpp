#include "store/s3/credentials.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/wording.h"
#include "store/s3/credential_process.h"
#include "store/words.h"

namespace trireme {
namespace {

Credentials read_profile(const AwsProfileSource& source) {
  const AwsProfile profile = AwsProfile::read(source);
  const auto refuse_if_set = [&](const char* setting) {
    if (profile[setting].empty()) return;
    throw InputError(profile.place_of(setting),
                     fmt::format("the profile \"{}\" gets its credentials through {}, which takes AWS's own tool",
                                 shorten(source.name), setting),
                     fmt::format("set AWS_PROFILE to a new profile that has `credential_process = aws configure "
                                 "export-credentials --profile {} --format process`",
                                 shorten(source.name)));
  };
  refuse_if_set("role_arn");  // even beside keys, which would then be those of another identity

  Credentials keys{profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"],
                   source.credentials_file.string()};
  if (keys.is_anonymous()) {
    if (const std::string command = profile["credential_process"]; !command.empty())
      return credentials_from_process(command, profile.place_of("credential_process"));
    for (const char* setting : {"sso_session", "sso_start_url"}) refuse_if_set(setting);
  } else {
    keys.source = profile.place_of("aws_access_key_id");
  }
  keys.check("aws_access_key_id", "aws_secret_access_key");
  return keys;
}

}  // namespace

Credentials Credentials::from_environment() {
  const auto value = [](const char* name) { return std::string(stripped(environment_variable(name).value_or(""))); };
  Credentials keys{value("AWS_ACCESS_KEY_ID"), value("AWS_SECRET_ACCESS_KEY"), value("AWS_SESSION_TOKEN"),
                   "AWS_ACCESS_KEY_ID"};
  keys.check("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY");
  return keys;
}

void Credentials::check(std::string_view id_name, std::string_view secret_name) const {
  if (key_id.empty() != secret.empty()) {
    const auto [given, missing] = secret.empty() ? std::pair(id_name, secret_name) : std::pair(secret_name, id_name);
    throw InputError(source, fmt::format("{} is set, but {} is not", given, missing),
                     "set both, or neither to read a public bucket");
  }
  if (!is_visible_ascii(key_id + secret + session_token)) {
    throw InputError(source, "the credentials hold a space, a line break or a character that is not ASCII",
                     "copy them again");
  }
}

bool Credentials::appear_in(std::string_view text) const {
  return std::ranges::any_of(
      std::array<std::string_view, 3>{key_id, secret, session_token},
      [&](std::string_view part) { return !part.empty() && text.find(part) != std::string_view::npos; });
}

Credentials CredentialSource::current() {
  if (!can_change()) return fixed_;
  const std::scoped_lock lock(mutex_);
  try {
    Credentials keys = read_profile(profile_);
    if (!keys.is_anonymous() || last_.is_anonymous()) last_ = std::move(keys);
  } catch (const InputError&) {
    if (last_.is_anonymous()) throw;
  }
  return last_;
}

}  // namespace trireme
