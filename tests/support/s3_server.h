#pragma once

#include <sys/types.h>

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "support/fixtures.h"

namespace trireme::test {

// While it lives, this process and those that it starts know of no S3 server but `endpoint`, of no proxy, and of no
// credentials but the two variables that it sets. They have a cache of their own.
class S3Environment {
 public:
  static constexpr const char* kKeyId = "test-key-id";
  static constexpr const char* kSecret = "test/secret+0123456789";

  explicit S3Environment(const std::string& endpoint);
  S3Environment(const S3Environment&) = delete;
  S3Environment& operator=(const S3Environment&) = delete;
  ~S3Environment();

  void set(const char* variable, const std::optional<std::string>& value) { variables_.emplace_back(variable, value); }
  void forget_keys();

  TempFolder home;  // for "credentials", "config" and "cache"

 private:
  std::list<ScopedVariable> variables_;
};

// SeaweedFS on loopback, with authentication on, and the environment that leads to it. It has two empty buckets:
// s3://bucket, and s3://public, which anyone may read. A start takes 3 s, so put many checks in one test.
class S3Server {
 public:
  static constexpr const char* kNotInstalled = "SeaweedFS is not installed; scripts/setup says how to get it";
  // It is not installed, and TRIREME_REQUIRE_ALL is not set. A test starts with:
  //   if (S3Server::is_skipped()) GTEST_SKIP() << S3Server::kNotInstalled;
  static bool is_skipped();

  S3Server();
  S3Server(const S3Server&) = delete;
  S3Server& operator=(const S3Server&) = delete;
  ~S3Server();

  S3Environment& environment() { return *environment_; }

  // With SIGKILL. Connections are refused from then on, and nothing else can come to own the port.
  void kill();
  // After `kill`, with the same files. Returns once they can be read and written. The server dies with the thread that
  // calls this, so that a test that crashes leaves none behind.
  void start();
  // With SIGSTOP: connections are accepted and never answered.
  void freeze() const;
  void thaw() const;

 private:
  std::vector<std::string> command() const;
  void wait_until_ready();

  TempFolder folder_;
  std::vector<int> reservations_;  // sockets that are bound to `ports_`, but do not listen
  std::vector<int> ports_;
  std::optional<S3Environment> environment_;
  pid_t process_ = 0;
};

}  // namespace trireme::test
