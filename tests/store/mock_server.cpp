#include "mock_server.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <sstream>
#include <utility>

#include "base/error.h"

namespace trireme::test {
namespace {

int new_socket() { return ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); }

void share_port(int descriptor) {
  const int on = 1;
  ::setsockopt(descriptor, SOL_SOCKET, SO_REUSEPORT, &on, sizeof on);
}

// Port 0 takes any free one. Returns the port.
uint16_t bind_loopback(int descriptor, uint16_t port) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  expect(::bind(descriptor, generic, size) == 0 && ::getsockname(descriptor, generic, &size) == 0,
         "a loopback port is free");
  return ntohs(address.sin_port);
}

Request read_request(int connection) {
  std::string text;
  for (char c = 0; !text.ends_with("\r\n\r\n") && ::recv(connection, &c, 1, 0) == 1;) text += c;
  std::erase(text, '\r');
  std::istringstream lines(text);
  Request request;
  lines >> request.method >> request.target;
  for (std::string line; std::getline(lines, line);) {
    const size_t colon = line.find(": ");
    if (colon != std::string::npos) request.headers[line.substr(0, colon)] = line.substr(colon + 2);
  }
  if (request.headers.contains("Content-Length")) request.body.resize(std::stoul(request.headers["Content-Length"]));
  if (!request.body.empty()) ::recv(connection, request.body.data(), request.body.size(), MSG_WAITALL);
  return request;
}

std::string encode(Reply reply, bool with_body) {
  reply.headers.try_emplace("Content-Length", std::to_string(reply.body.size()));
  std::string text = fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\n", reply.status);
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  return text + "\r\n" + (with_body ? reply.body.substr(0, reply.cut_after) : "");
}

}  // namespace

MockServer::MockServer(Handler handler)
    : reservation_(new_socket()), listener_(new_socket()), handler_(std::move(handler)) {
  const uint16_t port = bind_loopback(reservation_, 0);
  share_port(reservation_);
  share_port(listener_);
  bind_loopback(listener_, port);
  expect(::listen(listener_, 16) == 0, "the mock server can listen");
  url_ = fmt::format("http://127.0.0.1:{}", port);
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = ::accept(listener_, nullptr, nullptr)) >= 0; ::close(connection)) {
      serve(connection);
    }
  });
}

MockServer::~MockServer() {
  stop();
  ::close(reservation_);
}

void MockServer::set_handler(Handler handler) {
  const std::scoped_lock lock(mutex_);
  handler_ = std::move(handler);
}

std::vector<Request> MockServer::take_requests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

void MockServer::stop() {
  if (!thread_.joinable()) return;
  ::shutdown(listener_, SHUT_RDWR);
  thread_.join();
  ::close(listener_);
}

void MockServer::serve(int connection) {
  const Request request = read_request(connection);
  std::unique_lock lock(mutex_);
  requests_.push_back(request);
  const Reply reply = handler_(request);
  lock.unlock();

  if (reply.status != 0) {
    const std::string bytes = encode(reply, request.method != "HEAD");
    ::send(connection, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
  char ignored = 0;
  if (reply.stall) ::recv(connection, &ignored, 1, 0);
}

}  // namespace trireme::test
