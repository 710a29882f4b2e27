#include "comm/control/link.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <memory>
#include <sstream>

#include "base/error.h"
#include "base/pulse.h"
#include "base/wording.h"
#include "comm/control/server.h"

namespace trireme::control {

using namespace std::chrono_literals;

std::optional<Link> try_address(const Endpoint& endpoint, const std::string& address, std::chrono::seconds patience) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(address.c_str(), std::to_string(endpoint.port).c_str(), &hints, &found) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);

  Link link(::socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  ::setsockopt(link.descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (::connect(link.descriptor(), found->ai_addr, found->ai_addrlen) != 0 && errno != EINPROGRESS) return std::nullopt;
  link.send(endpoint.secret);
  for (const auto deadline = std::chrono::steady_clock::now() + patience;
       link.is_open() && std::chrono::steady_clock::now() < deadline;) {
    pollfd wanted{link.descriptor(), static_cast<short>(link.is_backed_up() ? POLLOUT : POLLIN), 0};
    ::poll(&wanted, 1, 100);
    pulse::beat();
    const std::vector<std::string> lines = link.receive();
    if (!lines.empty()) return lines.front() == Server::kWelcome ? std::optional(std::move(link)) : std::nullopt;
  }
  return std::nullopt;
}

Link::Link(Link&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      open_(other.open_),
      unsent_(std::move(other.unsent_)),
      partial_(std::move(other.partial_)) {}

Link::~Link() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::pair<Link, Link> Link::pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw RunError("", "cannot create a socket", "check `ulimit -n`");
  return {Link(ends[0]), Link(ends[1])};
}

void Link::send(std::string_view line) {
  unsent_.append(line).push_back('\n');
  flush();
}

void Link::flush() {
  if (unsent_.empty()) return;
  const ssize_t put = ::send(descriptor_, unsent_.data(), unsent_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (put >= 0) {
    unsent_.erase(0, put);
  } else if (errno != EAGAIN && errno != EINTR) {
    unsent_.clear();  // `receive` finds the end, after the other side's last lines
  }
}

std::vector<std::string> Link::receive(size_t longest_line) {
  flush();
  std::vector<std::string> lines;
  std::array<char, 1 << 14> buffer;
  // Bounded, so that one talker cannot hold up the rest.
  for (int reads = 0; open_ && reads < 64; ++reads) {
    const ssize_t got = ::recv(descriptor_, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) break;
    open_ = got > 0;
    for (ssize_t i = 0; open_ && i < got; ++i) {
      if (buffer[i] == '\n') {
        lines.push_back(std::exchange(partial_, {}));
      } else {
        partial_.push_back(buffer[i]);
        open_ = partial_.size() <= longest_line;
      }
    }
  }
  return lines;
}

std::string Endpoint::text() const { return fmt::format("{} {} {}", secret, port, fmt::join(addresses, " ")); }

Endpoint Endpoint::parse(const std::string& text) {
  Endpoint endpoint;
  std::istringstream words(text);
  words >> endpoint.secret >> endpoint.port;
  for (std::string address; words >> address;) endpoint.addresses.push_back(address);
  return endpoint;
}

Link dial(const Endpoint& endpoint) {
  for (const auto patience : {1s, 4s, 10s}) {
    for (const std::string& address : endpoint.addresses) {
      if (auto link = try_address(endpoint, address, patience)) return std::move(*link);
    }
  }
  throw RunError(
      "",
      fmt::format("cannot reach the watchdog on TCP port {} of {}", endpoint.port, list_of(endpoint.addresses, "or")),
      "let the job's hosts reach each other over TCP; behind a firewall, set TRIREME_CONTROL_PORT to an open port");
}

void wait_for_input(const std::vector<int>& descriptors, int milliseconds) {
  std::vector<pollfd> wanted;
  wanted.reserve(descriptors.size());
  for (const int descriptor : descriptors) wanted.push_back({descriptor, POLLIN, 0});
  ::poll(wanted.data(), wanted.size(), milliseconds);
}

}  // namespace trireme::control
