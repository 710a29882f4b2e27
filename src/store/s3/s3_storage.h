#pragma once

#include <memory>
#include <string_view>

#include "store/s3/settings.h"
#include "store/storage.h"

namespace trireme {

// `url` is s3://bucket or s3://bucket/prefix.
std::unique_ptr<Storage> make_s3_storage(std::string_view url, S3Settings settings);

}  // namespace trireme
