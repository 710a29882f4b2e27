#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "data/encoding/encoding_settings.h"
#include "data/read_options.h"

namespace trireme {

// The ids of a row's texts, and the special tokens that go around them, as the job asks. Const methods may be called
// from several threads at once. They throw BadRow.
class Framing {
 public:
  // Both must outlive it. A BOS or an EOS that the tokenizer lacks is an InputError.
  Framing(const Tokenising& options, const EncodingSettings& settings);

  std::vector<int32_t> ids_of(std::string_view text) const;
  // Of a text that follows another, and so must not get the space that SentencePiece puts at a text's start.
  std::vector<int32_t> ids_of_continuation(std::string_view text) const;

  // What goes before a sample that starts with `ids`.
  std::span<const int32_t> opening(std::span<const int32_t> ids) const;
  // What goes after each text, be it a prompt or the sample's last.
  std::span<const int32_t> after_text() const;
  // What ends a sample whose last text is `ids`: EOS, unless it is there already.
  std::optional<int32_t> closing(std::span<const int32_t> ids) const;
  // Nothing if the job wants none.
  std::optional<int32_t> eos() const;

 private:
  std::optional<std::vector<int32_t>> ids_after_a_lead(std::string_view text) const;

  const Tokenising& options_;
  const EncodingSettings& settings_;
  std::vector<int32_t> bos_;  // these two are set only if the job names them
  std::optional<int32_t> eos_;
  mutable std::once_flag probed_;
  mutable bool marks_starts_ = false;  // the tokenizer gives a word other ids at a text's start
};

}  // namespace trireme
