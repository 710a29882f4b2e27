#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "store/s3/client.h"
#include "store/storage.h"

namespace trireme {

// One request for a file that fits in a part, and otherwise a multipart upload that holds one part in memory.
std::unique_ptr<Upload> start_upload(std::shared_ptr<S3Client> client, std::string key, int64_t bytes);

// The size of each part but the last: `wanted`, or more if the file would not fit in S3's 10,000 parts.
int64_t part_size(int64_t file_bytes, int64_t wanted);

// Aborts the multipart uploads under `prefix`, whose parts are billed although no listing of objects shows them.
// A server that does not allow it costs a warning.
void abort_uploads(S3Client& client, const std::string& prefix);

}  // namespace trireme
