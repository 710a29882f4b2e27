#include "comm/tcp/tcp_transport.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/pulse.h"

namespace trireme {
namespace {

bool is_only_busy(ssize_t moved) { return moved < 0 && (errno == EAGAIN || errno == EINTR); }

}  // namespace

TcpTransport::TcpTransport(int rank, std::map<int, control::Link> links) : rank_(rank) {
  constexpr size_t kUsualMessages = 32;
  for (auto& [other, link] : links) {
    Peer& peer = peers_.emplace(other, Peer{other, std::move(link)}).first->second;
    peer.messages.reserve(kUsualMessages);
    peer.requests.reserve(kUsualMessages);
  }
}

Transport::Handle TcpTransport::send(const void* data, int bytes, int to, int tag) {
  return post(to, {0, tag, bytes}, static_cast<std::byte*>(const_cast<void*>(data)), Message::State::kHeld);
}

Transport::Handle TcpTransport::receive(void* data, int bytes, int from, int tag) {
  return post(from, {1, tag, bytes}, static_cast<std::byte*>(data), Message::State::kToWrite);
}

// A handle tells its peer.
Transport::Handle TcpTransport::post(int rank, const Header& header, std::byte* data, Message::State state) {
  expect(header.bytes > 0, "a message has bytes");
  const Handle handle = ++posted_ * size() + rank;
  peers_.at(rank).messages.push_back({handle, header, data, state});
  return handle;
}

bool TcpTransport::done(Handle handle) {
  Peer& peer = peers_.at(static_cast<int>(handle % size()));
  const auto message = std::ranges::find(peer.messages, handle, &Message::handle);
  while (message->state != Message::State::kDone && !peer.has_gone) {
    bool moved = read_some(peer);
    answer_requests(peer);
    moved |= write_some(peer);
    if (!moved) break;
    pulse::beat();
  }
  if (message->state == Message::State::kDone) {
    peer.messages.erase(message);
    return true;
  }
  if (!peer.has_gone) return false;
  throw RunError("TCP", fmt::format("the connection to rank {} was lost", peer.rank),
                 "that rank or the network may have failed; read the other ranks' logs");
}

// A send and a receive of different sizes do not meet: both wait, and the watchdog shows the calls.
void TcpTransport::answer_requests(Peer& peer) {
  for (Message& message : peer.messages) {
    if (message.state != Message::State::kHeld) continue;
    const auto request = std::ranges::find_if(peer.requests, [&](const Header& each) {
      return each.tag == message.header.tag && each.bytes == message.header.bytes;
    });
    if (request == peer.requests.end()) continue;
    peer.requests.erase(request);
    message.state = Message::State::kToWrite;
  }
}

bool TcpTransport::write_some(Peer& peer) {
  Cursor& cursor = peer.writing;
  const auto message = cursor.message != 0
                           ? std::ranges::find(peer.messages, cursor.message, &Message::handle)
                           : std::ranges::find(peer.messages, Message::State::kToWrite, &Message::state);
  if (message == peer.messages.end()) return false;

  const bool is_request = message->header.is_request != 0;
  const size_t of_header = std::min(cursor.done, sizeof(Header));
  const size_t of_data = cursor.done - of_header;
  std::array parts = {iovec{reinterpret_cast<std::byte*>(&message->header) + of_header, sizeof(Header) - of_header},
                      iovec{message->data + of_data, is_request ? 0 : message->header.bytes - of_data}};
  msghdr whole{};
  whole.msg_iov = parts.data();
  whole.msg_iovlen = parts.size();
  // If the peer has gone, reading will tell, after its last bytes.
  const ssize_t put = ::sendmsg(peer.link.descriptor(), &whole, MSG_NOSIGNAL | MSG_DONTWAIT);
  if (put <= 0) return false;

  cursor = {.message = message->handle, .done = cursor.done + put};
  if (static_cast<size_t>(put) == parts[0].iov_len + parts[1].iov_len) {
    message->state = is_request ? Message::State::kAwaited : Message::State::kDone;
    cursor = {};
  }
  return true;
}

bool TcpTransport::read_some(Peer& peer) {
  Cursor& cursor = peer.reading;
  const auto message = std::ranges::find(peer.messages, cursor.message, &Message::handle);
  const bool in_header = message == peer.messages.end();
  std::byte* to = in_header ? reinterpret_cast<std::byte*>(&cursor.header) : message->data;
  const size_t length = in_header ? sizeof(Header) : cursor.header.bytes;
  const ssize_t got = ::recv(peer.link.descriptor(), to + cursor.done, length - cursor.done, MSG_DONTWAIT);
  if (got <= 0) {
    peer.has_gone = !is_only_busy(got);
    return false;
  }
  if ((cursor.done += got) < length) return true;

  const Header header = std::exchange(cursor, {}).header;
  if (!in_header) {
    message->state = Message::State::kDone;
  } else if (header.is_request != 0) {
    peer.requests.push_back(header);
  } else {
    const auto asked = std::ranges::find_if(peer.messages, [&](const Message& each) {
      return each.state == Message::State::kAwaited && each.header.tag == header.tag &&
             each.header.bytes == header.bytes;
    });
    expect(asked != peer.messages.end(), "a message comes only when it was asked for");
    cursor = {header, asked->handle};
  }
  return true;
}

}  // namespace trireme
