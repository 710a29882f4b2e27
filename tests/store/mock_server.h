#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace trireme::test {

struct Request {
  std::string method;
  std::string target;
  std::map<std::string, std::string> headers;
  std::string body;
};

struct Reply {
  int status = 200;
  std::map<std::string, std::string> headers;  // Content-Length is added
  std::string body;
  size_t cut_after = std::string::npos;  // bytes of the body that are sent; a reply with status 0 sends nothing at all
  bool stall = false;                    // then stay silent until the client hangs up
};

// An HTTP server on a free loopback port that can misbehave as networks do. It serves one connection at a time.
class MockServer {
 public:
  using Handler = std::function<Reply(const Request&)>;

  explicit MockServer(Handler handler);
  MockServer(const MockServer&) = delete;
  MockServer& operator=(const MockServer&) = delete;
  ~MockServer();

  const std::string& url() const { return url_; }
  void set_handler(Handler handler);
  // The requests since the last call.
  std::vector<Request> take_requests();
  // Connections are refused from now on. The port stays reserved, so no other test can come to own it.
  void stop();

 private:
  void serve(int connection);

  int reservation_;  // bound to the same port, but not listening
  int listener_;
  std::string url_;
  std::mutex mutex_;
  Handler handler_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace trireme::test
