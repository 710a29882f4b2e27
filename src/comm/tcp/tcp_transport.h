#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "comm/control/link.h"
#include "comm/transport.h"

namespace trireme {

// Messages over one socket to each other rank. A message leaves only once its receiver has asked for it, so none is
// ever buffered, and none holds up another. A peer that has gone is a RunError at the place "TCP".
class TcpTransport final : public Transport {
 public:
  // `links` are what `control::connect_ranks` gives.
  TcpTransport(int rank, std::map<int, control::Link> links);

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(peers_.size()) + 1; }
  Handle send(const void* data, int bytes, int to, int tag) override;
  Handle receive(void* data, int bytes, int from, int tag) override;
  bool done(Handle handle) override;

 private:
  // What travels: a request for a message of this tag and size, or the message, whose bytes follow.
  struct Header {
    int32_t is_request;
    int32_t tag;
    int32_t bytes;
  };

  struct Message {
    enum class State { kHeld, kToWrite, kAwaited, kDone };

    Handle handle;
    Header header;  // which this side writes for it: for a receive, the request
    std::byte* data;
    State state;
  };

  // How far one header and its bytes have been written or read.
  struct Cursor {
    Header header{};
    Handle message = 0;  // 0 between frames, and while it is not yet known
    size_t done = 0;
  };

  struct Peer {
    int rank;
    control::Link link;
    std::vector<Message> messages;  // in the order given
    std::vector<Header> requests;   // that no send has answered yet
    Cursor writing;
    Cursor reading;
    bool has_gone = false;
  };

  Handle post(int rank, const Header& header, std::byte* data, Message::State state);
  static void answer_requests(Peer& peer);
  static bool write_some(Peer& peer);
  static bool read_some(Peer& peer);

  int rank_;
  std::map<int, Peer> peers_;
  Handle posted_ = 0;
};

}  // namespace trireme
