#include "text/steps/decoder.h"

#include <charconv>
#include <optional>
#include <utility>

#include "text/settings.h"
#include "text/steps/byte_alphabet.h"
#include "text/steps/metaspace.h"
#include "text/steps/pattern.h"
#include "text/utf8.h"

namespace trireme::tokenization {
namespace {

class ByteLevelStep : public DecodeStep {
 public:
  void push(std::string_view token, Tokens& emitted) override {
    append_bytes_of(token);
    bytes_.erase(0, utf8::append_repaired(bytes_, emitted.emplace_back()));
  }

  void finish(Tokens& emitted) override {
    if (!bytes_.empty()) emitted.emplace_back(utf8::kReplacement);
  }

 private:
  // A token with a character from outside the alphabet, as an added one may have, stands for itself.
  void append_bytes_of(std::string_view token) {
    using byte_alphabet::kByteOfCharacter;
    const size_t before = bytes_.size();
    for (size_t at = 0; at < token.size();) {
      const utf8::Character character = utf8::character_at(token, at);
      if (character.code >= kByteOfCharacter.size() || kByteOfCharacter[character.code] < 0) {
        bytes_.erase(before).append(token);
        return;
      }
      bytes_ += static_cast<char>(kByteOfCharacter[character.code]);
      at += character.size;
    }
  }

  std::string bytes_;
};

class ByteFallbackStep : public DecodeStep {
 public:
  explicit ByteFallbackStep(ByteRuns runs) : runs_(runs) {}

  void push(std::string_view token, Tokens& emitted) override {
    const std::optional<char> byte = byte_of(token);
    if (!byte) {
      finish(emitted);
      emitted.emplace_back(token);
      return;
    }
    bytes_ += *byte;
    if (runs_ == ByteRuns::kByCharacter && !utf8::is_unfinished(bytes_)) finish(emitted);
  }

  void finish(Tokens& emitted) override {
    if (!utf8::is_valid(bytes_)) {
      emitted.insert(emitted.end(), bytes_.size(), std::string(utf8::kReplacement));
    } else if (!bytes_.empty()) {
      emitted.push_back(bytes_);
    }
    bytes_.clear();
  }

 private:
  static std::optional<char> byte_of(std::string_view token) {
    if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
    unsigned value = 0;
    if (std::from_chars(&token[3], &token[5], value, 16).ptr != &token[5]) return std::nullopt;
    return static_cast<char>(value);
  }

  ByteRuns runs_;
  std::string bytes_;
};

class ReplaceStep : public DecodeStep {
 public:
  ReplaceStep(Pattern pattern, std::string in_first_token, std::string in_others)
      : pattern_(std::move(pattern)), in_first_token_(std::move(in_first_token)), in_others_(std::move(in_others)) {}

  void push(std::string_view token, Tokens& emitted) override {
    text_.start(token, /*tracks=*/false);
    pattern_.replace_all({0, token.size()}, std::exchange(is_first_, false) ? in_first_token_ : in_others_, text_);
    emitted.emplace_back(text_.finish());
  }

 private:
  Pattern pattern_;
  std::string in_first_token_;
  std::string in_others_;
  Rewriter text_;
  bool is_first_ = true;
};

// Removes up to `most` leading copies of a character from each token or, once they are fused, from the whole text.
class StripStep : public DecodeStep {
 public:
  StripStep(std::string character, int64_t most, bool fused)
      : character_(std::move(character)), most_(most), fused_(fused), left_(most) {}

  void push(std::string_view token, Tokens& emitted) override {
    if (!fused_) left_ = most_;
    for (; left_ > 0 && token.starts_with(character_); --left_) token.remove_prefix(character_.size());
    if (!token.empty()) left_ = 0;
    emitted.emplace_back(token);
  }

 private:
  std::string character_;
  int64_t most_;
  bool fused_;
  int64_t left_;
};

class JoinWithSpacesStep : public DecodeStep {
 public:
  void push(std::string_view token, Tokens& emitted) override {
    emitted.emplace_back(std::exchange(is_first_, false) ? "" : " ").append(token);
  }

 private:
  bool is_first_ = true;
};

// Puts a space before each token that starts a word, but for what English writes close to the word before.
class WordPieceStep : public DecodeStep {
 public:
  WordPieceStep(std::string prefix, bool cleans_up) : prefix_(std::move(prefix)), cleans_up_(cleans_up) {}

  void push(std::string_view token, Tokens& emitted) override {
    std::string& text = emitted.emplace_back(token);
    if (!std::exchange(is_first_, false)) {
      text = token.starts_with(prefix_) ? text.substr(prefix_.size()) : " " + text;
    }
    if (cleans_up_) clean_up(text);
  }

 private:
  static void clean_up(std::string& text) {
    static constexpr std::pair<std::string_view, std::string_view> kRules[] = {
        {" .", "."},   {" ?", "?"},           {" !", "!"},   {" ,", ","},     {" ' ", "'"},   {" n't", "n't"},
        {" 'm", "'m"}, {" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
    for (const auto& [from, to] : kRules) {
      for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
        text.replace(at, from.size(), to);
      }
    }
  }

  std::string prefix_;
  bool cleans_up_;
  bool is_first_ = true;
};

template <class Step>
Decoder::StepFactory copies_of(Step fresh) {
  return [fresh = std::move(fresh)](ByteRuns) { return std::make_unique<Step>(fresh); };
}

Decoder::StepFactory read_decoder_step(const Json& json, std::string_view type, bool fused) {
  if (type == "Strip") {
    if (json["stop"].integer() != 0) refuse_setting(json["stop"], "stripping the end of a token is not supported");
    return copies_of(StripStep(read_character(json["content"]), json["start"].integer(), fused));
  }
  // It would have to see the whole text at once, so nothing could be streamed.
  if (fused) refuse_setting(json, json["type"].shown() + " is not supported after Fuse or ByteLevel");
  if (type == "ByteLevel") return copies_of(ByteLevelStep());
  if (type == "ByteFallback") return [](ByteRuns runs) { return std::make_unique<ByteFallbackStep>(runs); };
  if (type == "WordPiece") return copies_of(WordPieceStep(json["prefix"].string(), json["cleanup"].boolean()));
  if (type == "Replace") {
    const std::string content = json["content"].string();
    return copies_of(ReplaceStep(Pattern::read(json["pattern"]), content, content));
  }
  const Metaspace metaspace(json);
  return copies_of(
      ReplaceStep(Pattern::literal(metaspace.marker), metaspace.prepend == Metaspace::Prepend::kNever ? " " : "", " "));
}

}  // namespace

Decoder::Decoder(const Json& json) {
  if (!json) steps_.push_back(copies_of(JoinWithSpacesStep()));
  bool fused = false;  // from here on, `tokenizers` treats the text as a single token
  for (const Json& step : steps_of(json, "decoders")) {
    const std::string type = supported_name(
        step["type"], "decoder", {"ByteFallback", "ByteLevel", "Fuse", "Metaspace", "Replace", "Strip", "WordPiece"});
    if (type != "Fuse") steps_.push_back(read_decoder_step(step, type, fused));
    fused = fused || type == "Fuse" || type == "ByteLevel";
  }
}

Decoding::Decoding(const Decoder& decoder, ByteRuns byte_runs) {
  for (const Decoder::StepFactory& make : decoder.steps()) steps_.push_back(make(byte_runs));
}

void Decoding::push(std::string_view token, std::string& text) {
  tokens_.emplace_back(token);
  run_steps(/*is_last=*/false, text);
}

void Decoding::finish(std::string& text) { run_steps(/*is_last=*/true, text); }

void Decoding::run_steps(bool is_last, std::string& text) {
  for (const std::unique_ptr<DecodeStep>& step : steps_) {
    emitted_.clear();
    for (const std::string& token : tokens_) step->push(token, emitted_);
    if (is_last) step->finish(emitted_);
    tokens_.swap(emitted_);
  }
  for (const std::string& token : tokens_) text += token;
  tokens_.clear();
}

}  // namespace trireme::tokenization
