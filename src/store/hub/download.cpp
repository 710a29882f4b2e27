#include "store/hub/download.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/wording.h"
#include "store/downloading.h"

namespace trireme {
namespace {

// One mismatch may come from a stale partial file. A second means that the source is wrong, and files are large.
constexpr int kMostMismatches = 2;

class Transfer {
 public:
  Transfer(std::string_view file, const Blob& blob, const fs::path& partial, DownloadReporter& reporter)
      : file_(file), blob_(blob), reporter_(reporter), out_(partial, File::Mode::kAppend), done_(out_.size()) {
    if (done_ > blob_.size) start_again();
  }

  int64_t done() const { return done_; }

  void start_again() {
    fs::resize_file(out_.path(), 0);
    done_ = 0;
  }

  // Asks once for the missing bytes. The response has succeeded only if the file now has its full size.
  HttpResponse attempt(HubClient& hub, std::string_view commit) {
    if (done_ == blob_.size) return {.status = 200};
    body_started_ = false;
    objection_.clear();
    reporter_.report(done_);
    HttpResponse response = hub.get(commit, file_, done_, [this](const HttpResponse& answer, std::string_view piece) {
      return receive(answer, piece);
    });
    if (response.status == 416) start_again();
    if (!objection_.empty()) response.failure = objection_;
    if (response.succeeded() && done_ < blob_.size) response.failure = "the server sent too few bytes";
    return response;
  }

  bool verify() {
    out_.sync();
    return blob_.matches(out_.path());
  }

 private:
  bool receive(const HttpResponse& answer, std::string_view piece) {
    if (!body_started_) {
      body_started_ = true;
      if (answer.status != 206) {
        start_again();  // a server may ignore the range and send everything
      } else if (!answer.header("content-range").starts_with(fmt::format("bytes {}-", done_))) {
        return reject("the server sent another range than was asked for");
      }
    }
    if (std::ssize(piece) > blob_.size - done_) return reject("the server sent more bytes than the file has");
    out_.write(piece);
    done_ += std::ssize(piece);
    reporter_.report(done_);
    return true;
  }

  bool reject(std::string_view objection) {
    objection_ = objection;
    start_again();
    return false;
  }

  std::string_view file_;
  const Blob& blob_;
  DownloadReporter& reporter_;
  File out_;
  int64_t done_;
  bool body_started_ = false;
  std::string objection_;
};

}  // namespace

void download(HubClient& hub, std::string_view commit, std::string_view file, const Blob& blob, const fs::path& partial,
              const OnDownload& on_download) {
  DownloadReporter reporter(on_download, file, blob.size);
  Transfer transfer(file, blob, partial, reporter);
  require_space(partial, file, blob.size - transfer.done(), "HF_HOME");

  const Backoff fresh_backoff(hub.settings().attempts, hub.settings().first_pause);
  Backoff backoff = fresh_backoff;
  int64_t furthest = transfer.done();
  int mismatches = 0;
  while (true) {
    const HttpResponse response = transfer.attempt(hub, commit);
    if (response.succeeded()) {
      if (transfer.verify()) break;
      transfer.start_again();
      if (++mismatches < kMostMismatches) continue;
      throw RunError(hub.name().shown(),
                     fmt::format("the download of {} does not match its checksum {}", file, blob.etag),
                     "a proxy or mirror may hold a damaged copy; try again, or through another HF_ENDPOINT");
    }
    if (transfer.done() > furthest) backoff = fresh_backoff;
    furthest = std::max(furthest, transfer.done());
    const std::string problem = fmt::format("the download of {} stopped at {} of {}: {}", file,
                                            format_bytes(transfer.done()), format_bytes(blob.size), response.summary());
    if (!backoff.wait_after(response)) {
      throw RunError(hub.name().shown(), problem,
                     "run again to resume it; on a slow network, raise HF_HUB_DOWNLOAD_TIMEOUT");
    }
    log::warning("{}; trying again", problem);
  }
  reporter.finish();
}

}  // namespace trireme
