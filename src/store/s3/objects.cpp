#include "store/s3/objects.h"

#include <fmt/format.h>

#include <algorithm>
#include <pugixml.hpp>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "store/url.h"
#include "store/words.h"

namespace trireme {
namespace {

using Method = HttpRequest::Method;

[[noreturn]] void reject_answer(std::string_view place, std::string_view problem) {
  throw RunError(place, problem,
                 "check that AWS_ENDPOINT_URL names an S3 server, and that no proxy answers in its place");
}

// Without its quotes; empty if it could not go back into a header.
std::string bare_etag(std::string etag) {
  std::erase(etag, '"');
  return is_visible_ascii(etag) ? etag : "";
}

// Servers that ignore the request to encode keys say so by leaving EncodingType out.
std::string key_of(const pugi::xml_node& object) {
  std::string key = object.child_value("Key");
  if (std::string_view(object.parent().child_value("EncodingType")) != "url") return key;
  std::ranges::replace(key, '+', ' ');
  return percent_decode(key);
}

// The whole object's size, from "Content-Range: bytes 0-0/1234".
std::optional<int64_t> size_in_range(const HttpResponse& response) {
  const std::string range = response.header("content-range");
  return parse_count(std::string_view(range).substr(range.find('/') + 1));
}

// Follows one range through the attempts that it takes.
class RangeReader {
 public:
  RangeReader(ObjectRange range, const std::function<void(std::string_view)>& take)
      : left_(std::move(range)), take_(take) {}

  bool is_done() const { return left_.bytes == 0; }

  void ask_for_rest(S3Request& request) {
    request.headers["range"] = fmt::format("bytes={}-{}", left_.offset, left_.offset + left_.bytes - 1);
    if (!left_.etag.empty()) request.headers["if-match"] = '"' + left_.etag + '"';
    asked_from_ = left_.offset;
    objection_.clear();
  }

  bool receive(const HttpResponse& response, std::string_view piece) {
    if (left_.offset == asked_from_) objection_ = objection_to(response);
    if (!objection_.empty() || is_done()) return false;
    piece = piece.substr(0, left_.bytes);  // a server may ignore the range and send everything
    left_.etag = bare_etag(response.header("etag"));
    take_(piece);
    left_.offset += std::ssize(piece);
    left_.bytes -= std::ssize(piece);
    return true;
  }

  bool after_attempt(S3Request& request, HttpResponse& response) {
    if (!objection_.empty()) response.failure = objection_;
    if (is_done()) response.failure.clear();
    const bool got_further = left_.offset > asked_from_;
    ask_for_rest(request);
    return got_further;
  }

 private:
  std::string objection_to(const HttpResponse& response) const {
    const bool in_place = response.status == 206
                              ? response.header("content-range").starts_with(fmt::format("bytes {}-", asked_from_))
                              : asked_from_ == 0;
    if (!in_place) return "the server sent another range than was asked for";
    if (!left_.etag.empty() && bare_etag(response.header("etag")) != left_.etag) return "the object has been replaced";
    return {};
  }

  ObjectRange left_;
  const std::function<void(std::string_view)>& take_;
  int64_t asked_from_ = 0;
  std::string objection_;
};

}  // namespace

Listing list_objects(S3Client& client, const std::string& prefix, Depth depth, S3Effort effort) {
  // Keys are asked for encoded, because XML cannot hold every character that they can.
  S3Request request{.method = Method::kGet,
                    .query = {{"list-type", "2"},
                              {"prefix", prefix},
                              {"encoding-type", "url"},
                              {"max-keys", std::to_string(client.settings().keys_per_page)}},
                    .result = "ListBucketResult",
                    .effort = effort};
  if (depth == Depth::kOneLevel) request.query["delimiter"] = "/";
  Listing listing;
  for (std::set<std::string> tokens;;) {
    pugi::xml_document document;
    document.load_string(client.require(request).http.body.c_str());
    const pugi::xml_node page = document.document_element();
    for (const pugi::xml_node& object : page.children("Contents")) {
      std::string key = key_of(object);
      const std::optional<int64_t> bytes = parse_count(object.child_value("Size"));
      if (!bytes || !key.starts_with(prefix)) reject_answer(client.location(prefix), "the listing has a faulty entry");
      listing.push_back({std::move(key), *bytes, bare_etag(object.child_value("ETag"))});
    }
    if (!page.child("IsTruncated").text().as_bool()) break;
    const std::string token = page.child_value("NextContinuationToken");
    if (token.empty() || !tokens.insert(token).second) {
      reject_answer(client.location(prefix), "the listing is cut short, and does not say where it goes on");
    }
    request.query["continuation-token"] = token;
  }
  std::ranges::sort(listing, {}, &ListedFile::name);
  return listing;
}

// Asks for the first byte, because the answer to a HEAD cannot say what is wrong.
std::optional<ObjectFacts> describe_object(S3Client& client, const std::string& key, S3Effort effort) {
  S3Request request{.method = Method::kGet, .key = key, .headers = {{"range", "bytes=0-0"}}, .effort = effort};
  S3Answer answer = client.send(request);
  if (answer.lacks_object()) return std::nullopt;
  if (answer.http.status == 416) return ObjectFacts{.file = {.name = key}};  // it is empty
  if (!answer.succeeded()) client.fail(request, answer);

  std::string etag = bare_etag(answer.http.header("etag"));
  if (etag.empty() && answer.http.body.empty()) return std::nullopt;  // a folder, on a server that has real ones
  const auto bytes = answer.http.status == 206 ? size_in_range(answer.http) : std::ssize(answer.http.body);
  if (!bytes || etag.empty()) reject_answer(client.location(key), "the answer lacks the object's size or ETag");
  return ObjectFacts{{key, *bytes, std::move(etag)}, std::move(answer.http)};
}

void read_object(S3Client& client, ObjectRange range, const std::function<void(std::string_view)>& take) {
  if (range.bytes == 0) return;
  const int64_t end = range.offset + range.bytes;
  S3Request request{.method = Method::kGet, .key = range.key};
  RangeReader reader(std::move(range), take);
  request.on_body = std::bind_front(&RangeReader::receive, &reader);
  request.after_attempt = std::bind_front(&RangeReader::after_attempt, &reader);
  reader.ask_for_rest(request);

  const S3Answer answer = client.send(request);
  if (reader.is_done()) return;
  if (!answer.succeeded() && answer.http.status != 416) client.fail(request, answer);
  throw RunError(client.location(request.key), fmt::format("the file ends before byte {}", end),
                 "it was cut short or replaced; write it again");
}

}  // namespace trireme
