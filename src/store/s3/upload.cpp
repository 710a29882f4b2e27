#include "store/s3/upload.h"

#include <fmt/format.h>

#include <algorithm>
#include <pugixml.hpp>
#include <random>
#include <sstream>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/tensor.h"
#include "store/s3/objects.h"

namespace trireme {
namespace {

using Method = HttpRequest::Method;

constexpr int64_t kMostParts = 10'000;
// Tells this upload's object from an earlier one of the same name and size. The ETag cannot: encryption changes it.
constexpr const char* kMarkHeader = "x-amz-meta-trireme-upload";

std::string random_mark() {
  std::random_device entropy;
  return fmt::format("{:08x}{:08x}{:08x}", entropy(), entropy(), entropy());
}

// A 200 from something that is not S3 must not pass for a saved file.
bool insist_on_etag(S3Request& /*request*/, HttpResponse& response) {
  if (response.succeeded() && response.header("etag").empty()) response.failure = "the answer has no ETag";
  return false;
}

class S3Upload final : public Upload {
 public:
  S3Upload(std::shared_ptr<S3Client> client, std::string key, int64_t bytes)
      : client_(std::move(client)),
        key_(std::move(key)),
        bytes_left_(bytes),
        part_bytes_(part_size(bytes, client_->settings().part_bytes)) {
    part_.reserve(std::min(bytes, part_bytes_));
  }
  S3Upload(const S3Upload&) = delete;
  S3Upload& operator=(const S3Upload&) = delete;

  ~S3Upload() override {
    if (id_.empty()) return;
    try {
      client_->require(
          {.method = Method::kDelete, .key = key_, .query = {{"uploadId", id_}}, .effort = S3Effort::kOnce});
    } catch (const std::exception& error) {
      log::write_to_file_only(log::Level::kInfo, fmt::format("an unfinished upload remains: {}", error.what()));
    }
  }

  void append(std::span<const std::byte> bytes) override {
    expect(std::ssize(bytes) <= bytes_left_, "an upload is given no more bytes than it was promised");
    while (!bytes.empty()) {
      if (std::ssize(part_) == part_bytes_) send_part();
      const int64_t count = std::min(std::ssize(bytes), part_bytes_ - std::ssize(part_));
      part_.append(reinterpret_cast<const char*>(bytes.data()), count);
      bytes = bytes.subspan(count);
      bytes_left_ -= count;
    }
  }

  void finish() override {
    expect(bytes_left_ == 0, "an upload is given as many bytes as it was promised");
    if (id_.empty()) {
      put({});
    } else {
      send_part();
      complete();
      id_.clear();
    }
  }

 private:
  // Returns the ETag. The signature covers the body's SHA-256, so the server refuses bytes that changed on the way.
  std::string put(HttpFields query) {
    const S3Answer answer = client_->require({.method = Method::kPut,
                                              .key = key_,
                                              .query = std::move(query),
                                              .body = part_,
                                              .after_attempt = insist_on_etag});
    return answer.http.header("etag");
  }

  void start() {
    const S3Answer answer = client_->require({.method = Method::kPost,
                                              .key = key_,
                                              .query = {{"uploads", ""}},
                                              .headers = {{kMarkHeader, mark_}},
                                              .result = "InitiateMultipartUploadResult"});
    pugi::xml_document document;
    document.load_string(answer.http.body.c_str());
    id_ = document.document_element().child_value("UploadId");
    if (id_.empty()) {
      throw RunError(client_->location(key_), "the server started an upload without naming it",
                     "check that AWS_ENDPOINT_URL names an S3 server");
    }
  }

  void send_part() {
    if (id_.empty()) start();
    etags_.push_back(put({{"partNumber", std::to_string(etags_.size() + 1)}, {"uploadId", id_}}));
    part_.clear();
  }

  std::string list_of_parts() const {
    pugi::xml_document document;
    pugi::xml_node parts = document.append_child("CompleteMultipartUpload");
    parts.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
    for (int number = 1; const std::string& etag : etags_) {
      pugi::xml_node part = parts.append_child("Part");
      part.append_child("PartNumber").text() = number++;
      part.append_child("ETag").text() = etag.c_str();
    }
    std::ostringstream text;
    document.save(text, "", pugi::format_raw | pugi::format_no_declaration);
    return text.str();
  }

  void complete() {
    const std::string parts = list_of_parts();
    S3Request request{.method = Method::kPost,
                      .key = key_,
                      .query = {{"uploadId", id_}},
                      .headers = {{"content-type", "application/xml"}},
                      .body = parts,
                      .result = "CompleteMultipartUploadResult"};
    const S3Answer answer = client_->send(request);
    if (answer.succeeded()) return;
    // An earlier attempt may have completed the upload, and its answer been lost.
    if (answer.code == "NoSuchUpload") {
      const std::optional<ObjectFacts> object = describe_object(*client_, key_);
      if (object && object->answer.header(kMarkHeader) == mark_) return;
    }
    client_->fail(request, answer);
  }

  std::shared_ptr<S3Client> client_;
  std::string key_;
  int64_t bytes_left_;
  int64_t part_bytes_;
  std::string mark_ = random_mark();
  std::string part_;
  std::string id_;  // of the multipart upload, while one is open
  std::vector<std::string> etags_;
};

void abort_each_upload(S3Client& client, const std::string& prefix) {
  // Not with encoding-type=url, which some servers confirm here but do not apply.
  S3Request request{
      .method = Method::kGet, .query = {{"uploads", ""}, {"prefix", prefix}}, .result = "ListMultipartUploadsResult"};
  while (true) {
    pugi::xml_document document;
    document.load_string(client.require(request).http.body.c_str());
    const pugi::xml_node page = document.document_element();
    for (const pugi::xml_node& upload : page.children("Upload")) {
      S3Request abort{.method = Method::kDelete,
                      .key = upload.child_value("Key"),
                      .query = {{"uploadId", upload.child_value("UploadId")}}};
      // Without an id, this request would remove the object itself.
      if (!abort.key.starts_with(prefix) || abort.key.empty() || abort.query["uploadId"].empty()) continue;
      const S3Answer answer = client.send(abort);
      if (!answer.succeeded() && answer.code != "NoSuchUpload") client.fail(abort, answer);
    }
    const HttpFields before = request.query;
    request.query["key-marker"] = page.child_value("NextKeyMarker");
    request.query["upload-id-marker"] = page.child_value("NextUploadIdMarker");
    if (!page.child("IsTruncated").text().as_bool() || request.query == before) return;
  }
}

}  // namespace

std::unique_ptr<Upload> start_upload(std::shared_ptr<S3Client> client, std::string key, int64_t bytes) {
  return std::make_unique<S3Upload>(std::move(client), std::move(key), bytes);
}

int64_t part_size(int64_t file_bytes, int64_t wanted) { return std::max(wanted, divide_up(file_bytes, kMostParts)); }

void abort_uploads(S3Client& client, const std::string& prefix) {
  try {
    abort_each_upload(client, prefix);
  } catch (const Error& error) {
    log::warning("unfinished uploads may remain: {}; {}", error.what(), error.remedy());
  }
}

}  // namespace trireme
