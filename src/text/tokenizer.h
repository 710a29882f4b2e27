#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace trireme {

class Decoding;

// Turns text into the ids that Hugging Face `tokenizers` gives, and back. Const methods may be called from several
// threads at once.
class Tokenizer {
 public:
  // Reads tokenizer.json, and tokenizer_config.json and special_tokens_map.json if they are there. A broken file, or
  // a component that is not implemented, throws an InputError that names it. Truncation and padding are ignored.
  static Tokenizer load(const fs::path& folder);

  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  // Appends the ids of `text`, with no prefix or suffix. Added tokens in the text, special or not, get their own ids.
  // Invalid UTF-8 throws an InputError with no place, which the caller knows better.
  void encode(std::string_view text, std::vector<int32_t>& ids) const;

  // What `add_special_tokens=True` puts before and after a text in Transformers.
  std::span<const int32_t> prefix() const;
  std::span<const int32_t> suffix() const;

  // As tokenizer_config.json or special_tokens_map.json names them.
  std::optional<int32_t> bos() const;
  std::optional<int32_t> eos() const;

  int32_t size() const;  // largest id + 1

  // A token as the vocabulary spells it, such as "Ġthe"; empty if no token has that id.
  std::string token_text(int32_t id) const;
  std::optional<int32_t> token_id(std::string_view text) const;

  // Special tokens are kept, ids that no token has give nothing, and bytes that are not UTF-8 become U+FFFD.
  std::string decode(std::span<const int32_t> ids) const;

 private:
  friend class StreamDecoder;
  struct Parts;

  explicit Tokenizer(std::unique_ptr<const Parts> parts);

  std::unique_ptr<const Parts> parts_;
};

// Decodes ids as they arrive, in constant time each. For valid text, the pieces joined equal `decode` of all the ids.
class StreamDecoder {
 public:
  // The tokenizer must outlive it.
  explicit StreamDecoder(const Tokenizer& tokenizer);
  StreamDecoder(StreamDecoder&&) noexcept;
  ~StreamDecoder();

  // The text that `id` completes: whole characters only, and perhaps none.
  std::string push(int32_t id);
  // U+FFFD for a character left unfinished. The next `push` starts a new text.
  std::string finish();

 private:
  const Tokenizer::Parts* parts_;
  std::unique_ptr<Decoding> decoding_;
};

// The files that belong to a tokenizer, and are copied with an exported model if it has them.
std::span<const std::string> tokenizer_file_names();

}  // namespace trireme
