#include "comm/control/rendezvous_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "base/wording.h"

namespace trireme::control {
namespace {

fs::path file_in(const fs::path& folder, const std::string& launch) {
  return folder / fmt::format(".trireme-rendezvous-{}-{:016x}", ::geteuid(), hash_of(std::as_bytes(std::span(launch))));
}

// mkstemp's file is private from the start. Returns the error's number, or 0.
int write_privately(const fs::path& file, const std::string& text) {
  std::string draft = file.string() + "-XXXXXX";
  const int descriptor = ::mkostemp(draft.data(), O_CLOEXEC);
  if (descriptor < 0) return errno;
  const bool is_written = ::write(descriptor, text.data(), text.size()) == std::ssize(text);
  if (::close(descriptor) == 0 && is_written && ::rename(draft.c_str(), file.c_str()) == 0) return 0;
  const int error = errno != 0 ? errno : EIO;
  ::unlink(draft.c_str());
  return error;
}

// Another user's file would lead the ranks to that user's server. NFS may give root's files to nobody.
bool is_private(const struct stat& file) {
  constexpr uid_t kNobody = 65534;
  const bool is_own = file.st_uid == ::geteuid() || (::geteuid() == 0 && file.st_uid == kNobody);
  return S_ISREG(file.st_mode) && is_own && (file.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

std::string read_if_private(const fs::path& file) {
  const int descriptor = ::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (descriptor < 0) return "";
  struct stat status {};
  std::string text(1 << 14, '\0');
  const bool may_read = ::fstat(descriptor, &status) == 0 && is_private(status);
  const ssize_t got = may_read ? ::read(descriptor, text.data(), text.size()) : 0;
  ::close(descriptor);
  text.resize(got > 0 ? got : 0);
  return text;
}

}  // namespace

RendezvousFile::RendezvousFile(std::span<const fs::path> folders, const std::string& launch, const Endpoint& endpoint) {
  int error = ENOENT;
  for (const fs::path& folder : folders) {
    error = write_privately(file_in(folder, launch), endpoint.text());
    if (error == 0) files_.push_back(file_in(folder, launch));
  }
  if (!files_.empty()) return;
  throw RunError("",
                 fmt::format("rank 0 cannot leave its address in {}: {}", name_folders(folders), std::strerror(error)),
                 "set TRIREME_MEETING_FOLDER to a folder that it can write and all hosts can read");
}

RendezvousFile::~RendezvousFile() {
  for (const fs::path& file : files_) ::unlink(file.c_str());
}

std::vector<Endpoint> read_rendezvous_files(std::span<const fs::path> folders, const std::string& launch) {
  std::vector<Endpoint> endpoints;
  for (const fs::path& folder : folders) {
    // Until its folder is opened, NFS remembers for up to a minute that a file was not there.
    if (DIR* listing = ::opendir(folder.c_str())) ::closedir(listing);
    const std::string text = read_if_private(file_in(folder, launch));
    if (!text.empty()) endpoints.push_back(Endpoint::parse(text));
  }
  return endpoints;
}

std::string name_folders(std::span<const fs::path> folders) {
  return list_of(std::vector<std::string>(folders.begin(), folders.end()), "or");
}

}  // namespace trireme::control
