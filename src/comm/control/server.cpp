#include "comm/control/server.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "base/error.h"
#include "base/files.h"
#include "base/wording.h"

namespace trireme::control {
namespace {

constexpr size_t kMostStrangers = 128;

std::string make_secret() {
  std::random_device source("/dev/urandom");
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

// In a time that does not tell how much of a guess was right.
bool is_secret(const std::string& guess, const std::string& secret) {
  int difference = guess.size() != secret.size() ? 1 : 0;
  for (size_t i = 0; i < std::min(guess.size(), secret.size()); ++i) difference |= guess[i] ^ secret[i];
  return difference == 0;
}

// IPv4 first. Bridges of containers and virtual machines come last, since other hosts have the same addresses.
std::vector<std::string> outward_addresses(bool with_ipv6) {
  std::multimap<int, std::string> by_preference;
  ifaddrs* all = nullptr;
  if (::getifaddrs(&all) != 0) return {};
  for (const ifaddrs* each = all; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || (each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
    const std::string_view name = each->ifa_name;
    const int bridge = name.starts_with("docker") || name.starts_with("virbr") || name.starts_with("br-") ? 2 : 0;
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (each->ifa_addr->sa_family == AF_INET) {
      const in_addr& address = reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr;
      by_preference.insert({bridge, ::inet_ntop(AF_INET, &address, text.data(), text.size())});
    } else if (each->ifa_addr->sa_family == AF_INET6 && with_ipv6) {
      const in6_addr& address = reinterpret_cast<const sockaddr_in6*>(each->ifa_addr)->sin6_addr;
      if (!IN6_IS_ADDR_LINKLOCAL(&address))
        by_preference.insert({bridge + 1, ::inet_ntop(AF_INET6, &address, text.data(), text.size())});
    }
  }
  ::freeifaddrs(all);
  std::vector<std::string> addresses;
  for (const auto& [preference, address] : by_preference) addresses.push_back(address);
  return addresses;
}

// A job may have more ranks than the usual soft limit allows files.
void allow_many_files() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 1 << 17));
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

int Server::chosen_port() {
  const std::string text = environment_variable("TRIREME_CONTROL_PORT").value_or("0");
  char* end = nullptr;
  const long port = std::strtol(text.c_str(), &end, 10);
  if (*end == '\0' && port >= 0 && port <= 65535) return static_cast<int>(port);
  throw InputError("TRIREME_CONTROL_PORT", fmt::format("'{}' is not a port", shorten(text)),
                   "give a number up to 65535, or unset it");
}

Server::Server(Reach reach, int port, std::optional<std::string> secret)
    : endpoint_{.secret = secret ? std::move(*secret) : make_secret()}, hang_ups_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (reach != Reach::kThisProcess) listen(reach, static_cast<uint16_t>(port));
  if (reach == Reach::kAnyHost) allow_many_files();
}

Server::~Server() { ::close(hang_ups_); }

void Server::listen(Reach reach, uint16_t port) {
  constexpr int kFlags = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
  const bool outward = reach == Reach::kAnyHost;
  // An IPv6 socket takes IPv4 too, where the host has IPv6 at all.
  const int both = outward ? ::socket(AF_INET6, kFlags, 0) : -1;
  const int descriptor = listener_.emplace(both >= 0 ? both : ::socket(AF_INET, kFlags, 0)).descriptor();
  const int on = 1;
  const int off = 0;
  if (both >= 0) ::setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  ::setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // A connection is handed over only with its first line, so a crowd of strangers cannot push a rank out.
  const int seconds = 10;
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);

  sockaddr_in narrow{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(outward ? INADDR_ANY : INADDR_LOOPBACK)}};
  sockaddr_in6 wide{.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_any};
  auto* address = both >= 0 ? reinterpret_cast<sockaddr*>(&wide) : reinterpret_cast<sockaddr*>(&narrow);
  socklen_t length = both >= 0 ? sizeof wide : sizeof narrow;
  if (::bind(descriptor, address, length) != 0 || ::listen(descriptor, SOMAXCONN) != 0 ||
      ::getsockname(descriptor, address, &length) != 0) {
    throw RunError("", fmt::format("cannot listen on TCP port {}: {}", port, std::strerror(errno)),
                   port == 0 ? "check that the loopback interface is up" : "set TRIREME_CONTROL_PORT to a free port");
  }
  endpoint_.port = ntohs(both >= 0 ? wide.sin6_port : narrow.sin_port);
  if (outward) endpoint_.addresses = outward_addresses(both >= 0);
  if (endpoint_.addresses.empty()) endpoint_.addresses = {"127.0.0.1"};
}

Link Server::connect_directly() {
  auto [ours, theirs] = Link::pair();
  direct_ = admit(std::move(ours)).descriptor();
  return std::move(theirs);
}

Link& Server::admit(Link link) {
  const int descriptor = link.descriptor();
  epoll_event wanted{EPOLLRDHUP | EPOLLONESHOT, {.fd = descriptor}};
  ::epoll_ctl(hang_ups_, EPOLL_CTL_ADD, descriptor, &wanted);
  return members_.emplace(descriptor, std::move(link)).first->second;
}

std::optional<Link> Server::release(int peer) {
  auto member = members_.extract(peer);
  if (!member) return std::nullopt;
  ::epoll_ctl(hang_ups_, EPOLL_CTL_DEL, peer, nullptr);
  return std::move(member.mapped());
}

std::vector<int> Server::take_hang_ups() {
  std::vector<epoll_event> events(members_.size() + 1);
  events.resize(std::max(0, ::epoll_wait(hang_ups_, events.data(), static_cast<int>(events.size()), 0)));
  std::vector<int> descriptors;
  descriptors.reserve(events.size());
  for (const epoll_event& event : events) descriptors.push_back(event.data.fd);
  return descriptors;
}

void Server::accept_strangers() {
  for (size_t i = 0; i < kMostStrangers; ++i) {
    const int descriptor = ::accept4(listener_->descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0) return;
    strangers_.emplace(descriptor, Link(descriptor));
    arrivals_.push_back(descriptor);
    hear_stranger(descriptor);
    if (arrivals_.size() <= kMostStrangers) continue;
    strangers_.erase(arrivals_.front());
    arrivals_.erase(arrivals_.begin());
  }
}

// A rank says nothing more until it is welcomed.
void Server::hear_stranger(int descriptor) {
  Link& link = strangers_.at(descriptor);
  const std::vector<std::string> lines = link.receive(endpoint_.secret.size());
  if (lines.empty() && link.is_open()) return;
  if (lines.size() == 1 && is_secret(lines.front(), endpoint_.secret)) admit(std::move(link)).send(kWelcome);
  strangers_.erase(descriptor);
  std::erase(arrivals_, descriptor);
}

std::vector<Server::Event> Server::poll(int milliseconds) {
  std::vector<pollfd> wanted;
  for (const auto* links : {&members_, &strangers_}) {
    for (const auto& [descriptor, link] : *links)
      wanted.push_back({descriptor, static_cast<short>(POLLIN | (link.is_backed_up() ? POLLOUT : 0)), 0});
  }
  if (listener_) wanted.push_back({listener_->descriptor(), POLLIN, 0});
  ::poll(wanted.data(), wanted.size(), milliseconds);

  std::vector<Event> events;
  const auto hear = [&](Link& member) {
    for (std::string& line : member.receive()) events.push_back({member.descriptor(), std::move(line)});
  };
  for (const pollfd& each : wanted) {
    if (each.revents == 0) continue;
    if (const auto member = members_.find(each.fd); member != members_.end()) {
      hear(member->second);
    } else if (strangers_.contains(each.fd)) {
      hear_stranger(each.fd);
    } else {
      accept_strangers();
    }
  }

  std::vector<int> gone = take_hang_ups();
  for (const int descriptor : gone) hear(members_.at(descriptor));
  for (const auto& [descriptor, member] : members_) {
    if (!member.is_open()) gone.push_back(descriptor);
  }
  for (const int descriptor : gone) {
    if (members_.erase(descriptor) > 0) events.push_back({descriptor, std::nullopt});
  }
  return events;
}

void Server::send_to_all(std::string_view line) {
  for (auto& [descriptor, link] : members_) {
    if (descriptor != direct_) link.send(line);
  }
  if (const auto own = members_.find(direct_); own != members_.end()) own->second.send(line);
}

}  // namespace trireme::control
