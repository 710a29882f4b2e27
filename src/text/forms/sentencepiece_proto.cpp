#include "text/forms/sentencepiece_proto.h"

#include <fmt/format.h>

#include <cmath>
#include <cstdint>
#include <cstring>

#include "base/error.h"
#include "text/settings.h"
#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

using Proto = SentencePieceProto;

// One field of a protocol buffer. Of `number` and `bytes`, its wire type sets one.
struct Field {
  uint64_t tag = 0;
  uint64_t number = 0;
  std::string_view bytes;
};

class Message {
 public:
  Message(std::string_view bytes, std::string_view place) : rest_(bytes), place_(place) {}

  bool has_more() const { return !rest_.empty(); }

  Field next() {
    const uint64_t key = varint();
    Field field{.tag = key >> 3};
    switch (key & 7) {
      case 0: field.number = varint(); break;
      case 1: field.bytes = take(8); break;
      case 2: field.bytes = take(varint()); break;
      case 5: field.bytes = take(4); break;
      default: fail("it is not a protocol buffer");
    }
    return field;
  }

  Message inside(const Field& field) const { return {field.bytes, place_}; }

  [[noreturn]] void fail(std::string_view reason) const {
    throw InputError(place_, fmt::format("neither a SentencePiece model nor a tiktoken file: {}", reason),
                     "download the file again");
  }

 private:
  std::string_view take(uint64_t count) {
    if (count > rest_.size()) fail("it ends too soon");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<unsigned char>(take(1)[0]);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    fail("it is not a protocol buffer");
  }

  std::string_view rest_;
  std::string_view place_;
};

template <class Enum>
Enum read_enum(const Field& field, Enum last, const Message& message) {
  if (field.number < 1 || field.number > static_cast<uint64_t>(last)) {
    message.fail(fmt::format("it has the unknown type {}", field.number));
  }
  return static_cast<Enum>(field.number);
}

Proto::Piece read_piece(Message message, size_t index) {
  Proto::Piece piece;
  while (message.has_more()) {
    const Field field = message.next();
    if (field.tag == 1) piece.text = field.bytes;
    if (field.tag == 2 && field.bytes.size() == sizeof(float)) {
      std::memcpy(&piece.score, field.bytes.data(), sizeof(float));
    }
    if (field.tag == 3) piece.type = read_enum(field, Proto::PieceType::kByte, message);
  }
  if (piece.text.empty() || !utf8::is_valid(piece.text) || !std::isfinite(piece.score) ||
      index >= static_cast<size_t>(kIdLimit)) {
    message.fail(fmt::format("piece {} is broken", index));
  }
  return piece;
}

void read_trainer_spec(Message message, Proto& proto) {
  while (message.has_more()) {
    const Field field = message.next();
    if (field.tag == 3) proto.model_type = read_enum(field, Proto::ModelType::kCharacter, message);
    if (field.tag == 24) proto.treat_whitespace_as_suffix = field.number != 0;
    if (field.tag == 35) proto.byte_fallback = field.number != 0;
    if (field.tag == 46) proto.bos_piece = field.bytes;
    if (field.tag == 47) proto.eos_piece = field.bytes;
    if (field.tag == 48) proto.pad_piece = field.bytes;
  }
}

void read_normalizer_spec(Message message, Proto& proto) {
  while (message.has_more()) {
    const Field field = message.next();
    if (field.tag == 2) proto.precompiled_charsmap = field.bytes;
    if (field.tag == 3) proto.add_dummy_prefix = field.number != 0;
    if (field.tag == 4) proto.remove_extra_whitespaces = field.number != 0;
    if (field.tag == 5) proto.escape_whitespaces = field.number != 0;
  }
}

}  // namespace

Proto SentencePieceProto::parse(std::string_view bytes, const std::string& place) {
  Proto proto;
  Message message(bytes, place);
  bool is_whole = false;  // the normaliser comes last, so a file cut between two pieces lacks it
  while (message.has_more()) {
    const Field field = message.next();
    if (field.tag == 1) proto.pieces.push_back(read_piece(message.inside(field), proto.pieces.size()));
    if (field.tag == 2) read_trainer_spec(message.inside(field), proto);
    if (field.tag == 3) read_normalizer_spec(message.inside(field), proto);
    is_whole = is_whole || field.tag == 3;
  }
  if (!is_whole) message.fail("it ends too soon");
  return proto;
}

}  // namespace trireme::tokenization
