#include "store/s3/answer.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <pugixml.hpp>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/wording.h"
#include "store/s3/settings.h"
#include "store/words.h"

namespace trireme {
namespace {

// What to change, for a request that no waiting will mend.
std::optional<std::string> remedy_for_bad_set_up(const S3Answer& answer, std::string_view permission) {
  const std::string& code = answer.code;
  const std::string& source = answer.credentials.source;
  const int status = answer.http.status;
  if (code == "NoSuchBucket" || code == "InvalidBucketName") {
    return "check the bucket's name and AWS_ENDPOINT_URL, or create the bucket";
  }
  if (is_one_of(code, {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken"})) {
    return fmt::format("check the key, its secret and any session token from {}, and that they are for this server",
                       source);
  }
  if (code == "RequestTimeTooSkewed") return "set this machine's clock, which is too far from the server's";
  if (code == "InvalidObjectState") return "restore the object from its archive tier first";
  if (status / 100 == 3 || is_one_of(code, {"AuthorizationHeaderMalformed", "IllegalLocationConstraintException"})) {
    return "set AWS_REGION and AWS_ENDPOINT_URL to the bucket's own; Trireme follows no redirect with credentials";
  }
  if (code == "AccessDenied" || status == 401 || (status == 403 && code.empty())) {
    if (!answer.credentials.is_anonymous()) {
      return fmt::format("allow {} there to the credentials from {}, or use others", permission, source);
    }
    return fmt::format(
        "no credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them in {}; "
        "a role is used only through a profile's credential_process",
        source);
  }
  if (code.empty() && status / 100 == 4 && !answer.is_transient()) {
    return "check that AWS_ENDPOINT_URL names an S3 server";
  }
  return std::nullopt;
}

std::string remedy_for_fault(const S3Answer& answer) {
  if (answer.has_expired_credentials()) {
    return fmt::format(
        "renew the credentials from {}; those of a profile's credential_process are renewed while the job runs",
        answer.credentials.source);
  }
  if (answer.lacks_object()) return "check the name, and that nothing else removes files there";
  if (answer.code == "NoSuchUpload") return "check that no other job, and no lifecycle rule, aborts uploads there";
  if (answer.http.status == 501) return "use a server that implements this part of S3";
  if (answer.http.status == 412) return "the object was replaced while it was being read; run again";
  if (!answer.http.failure.empty()) {
    return "check the server, the network, AWS_ENDPOINT_URL and AWS_CA_BUNDLE; to outlast longer outages, raise "
           "AWS_MAX_ATTEMPTS or TRIREME_S3_TIMEOUT";
  }
  return "check the server's health, free space and quota; to outlast longer outages, raise AWS_MAX_ATTEMPTS";
}

}  // namespace

S3Answer S3Answer::read(HttpResponse http, std::string_view result, Credentials credentials) {
  S3Answer answer{.http = std::move(http), .credentials = std::move(credentials)};
  answer.region = answer.http.header("x-amz-bucket-region");
  if (answer.http.status / 100 != 2 || !result.empty()) {
    pugi::xml_document document;
    // A slow completion sends spaces, even ahead of the XML declaration, to keep the connection open.
    const std::string_view body = stripped(answer.http.body);
    const bool is_xml = document.load_buffer(body.data(), body.size());
    if (const pugi::xml_node error = document.child("Error"); is_xml && !error.empty()) {
      const std::string_view code = error.child_value("Code");
      answer.code = is_word(code, ".") && !answer.credentials.appear_in(code) ? shorten(code) : "Error";
      const std::string_view message = error.child_value("Message");
      if (!answer.credentials.appear_in(message)) answer.message = printable(shorten(message, 300));
      if (answer.region.empty()) answer.region = error.child_value("Region");
    } else if (answer.http.succeeded() && !(is_xml && document.document_element().name() == result)) {
      answer.http.failure = fmt::format("the answer is not a whole {}", result);
    }
  }
  if (!is_region(answer.region)) answer.region.clear();
  return answer;
}

bool S3Answer::is_transient() const {
  if (code == "NoSuchUpload" || http.status == 501) return false;
  // A completion sends its status before it knows the outcome, so an error may follow a 200.
  return http.is_transient() || (http.status / 100 == 2 && !code.empty()) ||
         is_one_of(code,
                   {"RequestTimeout", "OperationAborted", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch"});
}

bool S3Answer::has_expired_credentials() const { return is_one_of(code, {"ExpiredToken", "TokenRefreshRequired"}); }

std::string S3Answer::summary() const {
  if (code.empty()) return http.summary();
  return fmt::format("the server answered {} {}{}", http.status, code, message.empty() ? "" : " (\"" + message + "\")");
}

void S3Answer::fail(std::string_view place, std::string_view problem, std::string_view permission) const {
  const std::string whole = fmt::format("{}: {}", problem, summary());
  if (const auto remedy = remedy_for_bad_set_up(*this, permission)) throw InputError(place, whole, *remedy);
  throw RunError(place, whole, remedy_for_fault(*this));
}

}  // namespace trireme
