#include "text/tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "base/error.h"
#include "text/added_tokens.h"
#include "text/bpe.h"
#include "text/decoder.h"
#include "text/normalizer.h"
#include "text/pre_tokenizer.h"
#include "text/special_tokens.h"
#include "text/tokenizer_file.h"
#include "text/utf8.h"

namespace trireme {
namespace {

// The buffers and the cache of one call to `encode`.
struct Workspace {
  std::vector<TokenMatcher::Piece> raw_pieces;
  std::vector<TokenMatcher::Piece> normalized_pieces;
  Normalizer::Workspace normalizer;
  PreTokenizer::Workspace pre_tokenizer;
  Bpe::Workspace model;
};

// Keeps workspaces warm between calls. It grows to the number of threads that encode at once.
class WorkspacePool {
 public:
  std::unique_ptr<Workspace> take() {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return std::make_unique<Workspace>();
    }
    std::unique_ptr<Workspace> workspace = std::move(idle_.back());
    idle_.pop_back();
    return workspace;
  }

  void give_back(std::unique_ptr<Workspace> workspace) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(workspace));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> idle_;
};

void require_utf8(std::string_view text) {
  const size_t valid = utf8::valid_length(text);
  if (valid == text.size()) return;
  throw InputError(
      "",
      fmt::format("the text is not valid UTF-8 at byte {} (0x{:02x})", valid, static_cast<unsigned char>(text[valid])),
      "convert it to UTF-8, for example with iconv");
}

}  // namespace

struct Tokenizer::Parts {
  Parts(const TokenizerFile& file, const TokenizerSource& source)
      : model(file),
        normalizer(file.settings()["normalizer"]),
        pre_tokenizer(file.settings()["pre_tokenizer"]),
        decoder(file.settings()["decoder"]),
        added(file.settings()["added_tokens"], source.added_tokens, model.vocabulary(), normalizer),
        size(std::max(model.vocabulary().size(), added.size())),
        special(SpecialTokens::read(
            file.settings(), source, [this](std::string_view text) { return id_of(text); }, size)) {}

  std::optional<int32_t> id_of(std::string_view text) const {
    const std::optional<int32_t> id = added.find(text);
    return id ? id : model.vocabulary().find(text);
  }

  std::optional<std::string_view> text_of(int32_t id) const {
    const std::optional<std::string_view> text = added.text_of(id);
    return text ? text : model.vocabulary().text_of(id);
  }

  void encode(std::string_view text, Workspace& workspace, std::vector<int32_t>& ids) const {
    bool starts_text = true;
    added.in_raw_text().split(text, workspace.raw_pieces);
    for (const TokenMatcher::Piece& raw : workspace.raw_pieces) {
      const std::string_view normalized = normalizer.normalize(raw.text, workspace.normalizer);
      added.in_normalized_text().split(normalized, workspace.normalized_pieces);
      for (const TokenMatcher::Piece& piece : workspace.normalized_pieces) {
        const Words& words = pre_tokenizer.split(piece.text, starts_text, workspace.pre_tokenizer);
        for (size_t i = 0; i < words.size(); ++i) model.encode(words[i], workspace.model, ids);
        if (piece.id) ids.push_back(*piece.id);
        starts_text = false;
      }
      if (raw.id) ids.push_back(*raw.id);
    }
  }

  void decode(int32_t id, Decoding& decoding, std::string& text) const {
    if (const std::optional<std::string_view> token = text_of(id)) decoding.push(*token, text);
  }

  Bpe model;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  Decoder decoder;
  AddedTokens added;
  int32_t size;
  SpecialTokens special;
  mutable WorkspacePool workspaces;
};

Tokenizer Tokenizer::load(const TokenizerSource& source) {
  const std::string* contents = source.find("tokenizer.json");
  if (contents == nullptr) {
    throw InputError(source.path.string(), "has no tokenizer.json",
                     "copy the model's tokenizer files there, or set model.tokenizer to a folder that has them");
  }
  return Tokenizer(std::make_unique<const Parts>(TokenizerFile(*contents, source.place_of("tokenizer.json")), source));
}

Tokenizer::Tokenizer(std::unique_ptr<const Parts> parts) : parts_(std::move(parts)) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

void Tokenizer::encode(std::string_view text, std::vector<int32_t>& ids) const {
  require_utf8(text);
  std::unique_ptr<Workspace> workspace = parts_->workspaces.take();
  parts_->encode(text, *workspace, ids);
  parts_->workspaces.give_back(std::move(workspace));
}

void Tokenizer::encode(std::string_view text, std::vector<int32_t>& ids, std::vector<TextSpan>& spans) const {
  const size_t first = ids.size();
  encode(text, ids);
  StreamDecoder stream(*this);
  size_t at = 0;
  for (size_t i = first; i < ids.size(); ++i) {
    std::string piece = stream.push(ids[i]);
    if (piece.starts_with(' ') && !text.substr(at).starts_with(piece)) piece.erase(0, 1);
    const size_t end = std::min(text.size(), at + piece.size());
    spans.push_back({at, piece.empty() && at < text.size() ? at + utf8::character_at(text, at).size : end});
    at = end;
  }
}

std::span<const int32_t> Tokenizer::prefix() const { return parts_->special.prefix; }
std::span<const int32_t> Tokenizer::suffix() const { return parts_->special.suffix; }
std::span<const NamedToken> Tokenizer::named_tokens() const { return parts_->special.named; }
std::span<const int32_t> Tokenizer::special_ids() const { return parts_->special.ids; }

std::optional<int32_t> Tokenizer::named_token(std::string_view role) const {
  const auto found = std::ranges::find(parts_->special.named, role, &NamedToken::role);
  return found == parts_->special.named.end() ? std::nullopt : std::optional(found->id);
}

int32_t Tokenizer::size() const { return parts_->size; }

std::string Tokenizer::token_text(int32_t id) const { return std::string(parts_->text_of(id).value_or("")); }
std::optional<int32_t> Tokenizer::token_id(std::string_view text) const { return parts_->id_of(text); }

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  Decoding decoding(parts_->decoder, ByteRuns::kWhole);
  std::string text;
  for (const int32_t id : ids) parts_->decode(id, decoding, text);
  decoding.finish(text);
  return text;
}

StreamDecoder::StreamDecoder(const Tokenizer& tokenizer)
    : parts_(tokenizer.parts_.get()), decoding_(std::make_unique<Decoding>(parts_->decoder, ByteRuns::kByCharacter)) {}
StreamDecoder::StreamDecoder(StreamDecoder&&) noexcept = default;
StreamDecoder::~StreamDecoder() = default;

std::string StreamDecoder::push(int32_t id) {
  std::string text;
  parts_->decode(id, *decoding_, text);
  return text;
}

std::string StreamDecoder::finish() {
  std::string text;
  decoding_->finish(text);
  *decoding_ = Decoding(parts_->decoder, ByteRuns::kByCharacter);
  return text;
}

}  // namespace trireme
