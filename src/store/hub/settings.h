#pragma once

#include <string>

#include "base/files.h"
#include "store/http.h"

namespace trireme {

struct HubSettings {
  // Reads the variables and the token file that huggingface_hub reads. A malformed one is an InputError.
  static HubSettings from_environment();

  // Of the endpoint: where the token may go, and how messages name the Hub. There is none offline.
  std::string origin() const;

  std::string endpoint;  // with no final slash
  fs::path cache;
  bool use_symlinks = true;
  std::string offline_variable;  // the one that forbids the network; empty if none does
  std::string token;             // empty if there is none. Never put it in a message
  std::string token_source;      // "HF_TOKEN" or a file, for messages

  Milliseconds connect_timeout{4'000};
  Milliseconds metadata_timeout{10'000};  // HF_HUB_ETAG_TIMEOUT
  Milliseconds stall_timeout{10'000};     // HF_HUB_DOWNLOAD_TIMEOUT
  // Mirrors tell users to set huge timeouts. These two bound the wait until the Hub has answered once.
  Milliseconds cached_contact_timeout{1'500};  // when the cache can stand in
  Milliseconds first_contact_timeout{8'000};   // when it cannot
  Milliseconds lock_timeout{900'000};          // for another process whose download makes no progress

  int attempts = 5;
  Milliseconds first_pause{500};
};

}  // namespace trireme
