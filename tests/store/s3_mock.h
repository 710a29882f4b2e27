#pragma once

// An S3 client, and a server that gives it scripted replies.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/log.h"
#include "mock_server.h"
#include "store/s3/s3_storage.h"
#include "support/s3_server.h"

namespace trireme::test {

inline Reply error(int status, std::string_view code, std::string_view more = "") {
  return {.status = status, .body = fmt::format("<Error><Code>{}</Code>{}</Error>", code, more)};
}

inline const Reply kStored{.headers = {{"ETag", "\"tag\""}}};

class S3Mock : public ::testing::Test {
 protected:
  S3Mock() {
    log::set_console([this](log::Level, std::string_view message) { messages += fmt::format("{}\n", message); });
  }
  ~S3Mock() override { log::set_console({}); }

  // Parts have four bytes.
  static std::unique_ptr<Storage> storage() {
    S3Settings settings = S3Settings::from_environment();
    settings.first_pause = Milliseconds(1);
    settings.part_bytes = 4;
    return make_s3_storage("s3://bucket/run", settings);
  }
  static void write() { storage()->write("a", "abc"); }
  static std::string read(int64_t bytes) { return storage()->read_all({"a", bytes}); }

  // In turn, and the last one from then on.
  void answer(const std::vector<Reply>& replies) {
    server.take_requests();
    server.set_handler(
        [replies, next = size_t{0}](const Request&) mutable { return replies[std::min(next++, replies.size() - 1)]; });
  }
  std::vector<std::string> requests() {
    std::vector<std::string> lines;
    for (const Request& request : server.take_requests()) lines.push_back(request.method + " " + request.target);
    return lines;
  }
  std::vector<std::string> sent(const std::string& header) {
    std::vector<std::string> values;
    for (Request& request : server.take_requests()) values.push_back(request.headers[header]);
    return values;
  }
  void write_keys(std::string_view id) const {
    environment.home.write("credentials",
                           fmt::format("[default]\naws_access_key_id={}\naws_secret_access_key=s\n", id));
  }

  MockServer server{[](const Request&) { return kStored; }};
  S3Environment environment{server.url()};
  std::string messages;
};

}  // namespace trireme::test
