#include "store/storage.h"

#include "store/disk_storage.h"
#include "store/s3/s3_storage.h"

namespace trireme {

std::string Storage::read_all(const StoredFile& file) const {
  std::string contents(file.bytes, '\0');
  read(file.name, 0, std::as_writable_bytes(std::span(contents)));
  return contents;
}

void Storage::write(std::string_view name, std::string_view contents) {
  const std::unique_ptr<Upload> upload = create(name, std::ssize(contents));
  upload->append(std::as_bytes(std::span(contents)));
  upload->finish();
}

bool is_s3_url(std::string_view location) { return location.starts_with("s3://"); }

std::unique_ptr<Storage> open_storage(const std::string& location) {
  if (is_s3_url(location)) return make_s3_storage(location, S3Settings::from_environment());
  return make_disk_storage(location);
}

}  // namespace trireme
