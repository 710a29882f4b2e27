#include "comm/control/rendezvous.h"

#include <fmt/format.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "comm/control/rendezvous_file.h"

namespace trireme::control {
namespace {

std::vector<std::string> addresses_of(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return {};  // a container's name may come later
  std::vector<std::string> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (::getnameinfo(each->ai_addr, each->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0)
      addresses.emplace_back(text.data());
  }
  ::freeaddrinfo(found);
  return addresses;
}

// torchrun's own store may hold MASTER_PORT itself.
int port_for_secret() {
  if (const int chosen = Server::chosen_port(); chosen != 0) return chosen;
  const std::string text = environment_variable("MASTER_PORT").value_or("");
  int master = 0;
  std::from_chars(text.data(), text.data() + text.size(), master);
  return master > 0 && master < 65535 ? master + 1 : 0;
}

void use_secret(Rendezvous& rendezvous, const std::string& secret) {
  constexpr size_t kShortest = 16;
  if (secret.size() < kShortest || !std::ranges::all_of(secret, [](unsigned char c) { return std::isgraph(c) != 0; })) {
    throw InputError("TRIREME_SECRET", fmt::format("a secret is one word of at least {} characters", kShortest),
                     "make one with `openssl rand -hex 16`, and give every rank the same");
  }
  rendezvous.secret = secret;
  rendezvous.host =
      rendezvous.reach == Server::Reach::kThisHost ? "127.0.0.1" : environment_variable("MASTER_ADDR").value_or("");
  rendezvous.port = port_for_secret();
  if (!rendezvous.host.empty() && rendezvous.port != 0) return;
  throw InputError("TRIREME_SECRET", "with a secret, the ranks must also be told where rank 0 listens",
                   "set MASTER_ADDR to its host and TRIREME_CONTROL_PORT to a free port there, or unset the secret");
}

fs::path nearest_folder(fs::path path) {
  std::error_code ignored;
  while (path.has_relative_path() && !fs::is_directory(path, ignored)) path = path.parent_path();
  return path;
}

std::vector<fs::path> folders_for(const Launcher& launcher, const fs::path& output) {
  if (const auto chosen = environment_variable("TRIREME_MEETING_FOLDER")) return {expand_home(*chosen)};
  std::error_code error;
  const fs::path temporary = fs::temp_directory_path(error);
  if (launcher.on_one_host) return {error ? "/tmp" : temporary};
  // The output folder is not made here: a job that is refused leaves nothing behind.
  std::vector<fs::path> folders = {nearest_folder(output)};
  if (const auto home = environment_variable("HOME"); home && *home != folders.front()) folders.emplace_back(*home);
  return folders;
}

}  // namespace

std::vector<Endpoint> Rendezvous::endpoints() const {
  if (secret) return {{*secret, port, addresses_of(host)}};
  return read_rendezvous_files(folders, launch);
}

Rendezvous rendezvous_for(const Launcher& launcher, const fs::path& output) {
  Rendezvous rendezvous{.reach = launcher.on_one_host ? Server::Reach::kThisHost : Server::Reach::kAnyHost};
  // Each launch of the supervisor has its own name, whereas the user's port could be another's too.
  const auto secret = environment_variable(kLaunchVariable) ? std::nullopt : environment_variable("TRIREME_SECRET");
  if (secret) {
    use_secret(rendezvous, *secret);
    return rendezvous;
  }
  const fs::path folder = fs::current_path() / output;
  rendezvous.port = launcher.on_one_host ? 0 : Server::chosen_port();
  rendezvous.launch =
      launcher.launch.empty() ? fmt::format("{} for {}", launcher.name, folder.string()) : launcher.launch;
  rendezvous.folders = folders_for(launcher, folder);
  return rendezvous;
}

}  // namespace trireme::control
