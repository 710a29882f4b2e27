#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "comm/control/link.h"

namespace trireme::control {

// The hub of a star of Links. It admits only those whose first line is its secret: whatever others send, and
// however many they are, no event comes of it.
class Server {
 public:
  static constexpr std::string_view kWelcome = "welcome";

  enum class Reach { kThisProcess, kThisHost, kAnyHost };

  struct Event {
    int peer;
    std::optional<std::string> line;  // none if the peer has gone
  };

  // $TRIREME_CONTROL_PORT, or 0 for any free port.
  static int chosen_port();

  // With a new secret, and for kAnyHost on the chosen port. Throws a RunError if it cannot listen.
  explicit Server(Reach reach) : Server(reach, reach == Reach::kAnyHost ? chosen_port() : 0) {}
  Server(Reach reach, int port, std::optional<std::string> secret = std::nullopt);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  const Endpoint& endpoint() const { return endpoint_; }
  // A link for this process's own use, which needs no network.
  Link connect_directly();
  // Takes a link whose other end is known to be a rank.
  Link& admit(Link link);
  // Hands a peer's link over, unless the peer has gone.
  std::optional<Link> release(int peer);

  // What has happened, waiting at most this long for anything. Peers that have gone come last, in the order of going.
  std::vector<Event> poll(int milliseconds);
  // The direct link comes last, since its reader may end this process at once.
  void send_to_all(std::string_view line);

 private:
  void listen(Reach reach, uint16_t port);
  void accept_strangers();
  void hear_stranger(int descriptor);
  std::vector<int> take_hang_ups();

  Endpoint endpoint_;
  std::optional<Link> listener_;
  std::map<int, Link> strangers_;  // by descriptor
  std::vector<int> arrivals_;      // of strangers, the oldest first
  std::map<int, Link> members_;
  int direct_ = -1;
  int hang_ups_;  // an epoll set, which unlike poll remembers what happened first
};

}  // namespace trireme::control
