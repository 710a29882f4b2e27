#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/text_span.h"
#include "text/tokenizer_source.h"

namespace trireme {

namespace tokenization {
class Decoding;
}

// A token with a role, as a chat template sees it.
struct NamedToken {
  std::string role;  // "eos_token"
  std::string text;
  int32_t id;
};

// Turns text into the ids that the library of its files gives, and back. Const methods may be called from several
// threads at once.
class Tokenizer {
 public:
  // A broken file, or a component that is not implemented, throws an InputError that names it. Truncation and padding
  // are ignored.
  static Tokenizer load(const TokenizerSource& source);
  static Tokenizer load(const fs::path& folder_or_file) { return load(TokenizerSource::read(folder_or_file)); }

  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  // Appends the ids of `text`, with no prefix or suffix. Added tokens in the text, special or not, get their own ids.
  // Invalid UTF-8 throws an InputError with no place, which the caller knows better.
  void encode(std::string_view text, std::vector<int32_t>& ids) const;
  // Also appends, for each id, the whole characters of `text` that it came from, spaces included. Spans never go
  // backwards, and the tokens that share a character each have all of it.
  void encode(std::string_view text, std::vector<int32_t>& ids, std::vector<TextSpan>& spans) const;
  // As the first, but the spelling of a special token is ordinary text, as with `split_special_tokens=True`.
  void encode_literally(std::string_view text, std::vector<int32_t>& ids) const;

  // What `add_special_tokens=True` puts before and after a text in Transformers.
  std::span<const int32_t> prefix() const;
  std::span<const int32_t> suffix() const;

  // As the configs name them, or else as Transformers does for this kind of tokenizer.
  std::span<const NamedToken> named_tokens() const;
  std::optional<int32_t> named_token(std::string_view role) const;
  std::optional<int32_t> bos() const { return named_token("bos_token"); }
  std::optional<int32_t> eos() const { return named_token("eos_token"); }
  std::optional<int32_t> unknown() const { return named_token("unk_token"); }
  std::optional<int32_t> pad() const { return named_token("pad_token"); }
  std::optional<int32_t> sep() const { return named_token("sep_token"); }
  std::optional<int32_t> mask() const { return named_token("mask_token"); }

  // In rising order: the named tokens, the prefix and suffix, and every added token that is marked as special.
  std::span<const int32_t> special_ids() const;

  int32_t size() const;  // largest id + 1, added tokens included

  // A token as the vocabulary spells it, such as "Ġthe"; empty if no token has that id.
  std::string token_text(int32_t id) const;
  // The token that is spelled exactly so, such as an event code.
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
  std::unique_ptr<tokenization::Decoding> decoding_;
};

}  // namespace trireme
