#pragma once

#include <string_view>

#include "store/hub/client.h"
#include "store/progress.h"

namespace trireme {

// Completes `partial`, which may hold the first bytes from an earlier run, checks it against `blob` and syncs it.
// Attempts that get further than before are free. When the others run out it throws RunError, and keeps the bytes
// that a later run can resume from.
void download(HubClient& hub, std::string_view commit, std::string_view file, const Blob& blob, const fs::path& partial,
              const OnDownload& on_download);

}  // namespace trireme
