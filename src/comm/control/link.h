#pragma once

// Control is a small channel beside the collectives, for lines of text. It carries no tensors, and works when a
// collective is stuck.

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace trireme::control {

// One end of a connection. Nothing here blocks, and one thread uses it at a time.
class Link {
 public:
  static constexpr size_t kLongestLine = 1 << 20;

  explicit Link(int descriptor) : descriptor_(descriptor) {}
  Link(Link&& other) noexcept;
  Link& operator=(Link&&) = delete;
  ~Link();

  // Two ends within this process.
  static std::pair<Link, Link> pair();

  int descriptor() const { return descriptor_; }
  // False once the other end has gone, or has sent a line that is too long.
  bool is_open() const { return open_; }

  // `line` holds no newline. What the socket does not take now goes with a later `send` or `receive`.
  void send(std::string_view line);
  bool is_backed_up() const { return !unsent_.empty(); }
  // The whole lines that have arrived, also those from just before the other end went.
  std::vector<std::string> receive(size_t longest_line = kLongestLine);

 private:
  void flush();

  int descriptor_;
  bool open_ = true;
  std::string unsent_;
  std::string partial_;
};

// All that a rank needs to reach a Server.
struct Endpoint {
  std::string secret;
  int port = 0;
  std::vector<std::string> addresses;  // numeric, the likeliest first

  std::string text() const;
  static Endpoint parse(const std::string& text);
};

// Nothing unless a server at this one address takes the secret in time.
std::optional<Link> try_address(const Endpoint& endpoint, const std::string& address, std::chrono::seconds patience);

// Tries the addresses until a server takes the secret. Throws a RunError if none does.
Link dial(const Endpoint& endpoint);

// Sleeps until one of the descriptors can be read, a signal comes or the time is up.
void wait_for_input(const std::vector<int>& descriptors, int milliseconds);

}  // namespace trireme::control
