#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "comm/control/link.h"
#include "comm/control/server.h"
#include "comm/launcher.h"

namespace trireme::control {

// Where the ranks of a launch find rank 0.
struct Rendezvous {
  Server::Reach reach = Server::Reach::kThisHost;

  // Either the user has given every rank a secret, and rank 0's host and port,
  std::optional<std::string> secret;
  std::string host;
  int port = 0;

  // or rank 0 leaves a RendezvousFile in these folders.
  std::string launch;
  std::vector<fs::path> folders;

  // What is worth dialling now.
  std::vector<Endpoint> endpoints() const;
};

// From the launcher and the environment. `output` is a folder that the hosts may share, and need not exist yet.
// Throws an InputError for variables that cannot work.
Rendezvous rendezvous_for(const Launcher& launcher, const fs::path& output);

}  // namespace trireme::control
