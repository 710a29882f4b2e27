#pragma once

#include "base/files.h"
#include "store/storage.h"

namespace trireme {

std::unique_ptr<Storage> make_disk_storage(fs::path root);

}  // namespace trireme
