#include "text/tokenizer.h"

#include <fmt/format.h>

#include <mutex>

#include "base/error.h"
#include "text/pipeline.h"
#include "text/special_tokens.h"
#include "text/steps/decoder.h"
#include "text/utf8.h"

namespace trireme {

using namespace tokenization;

namespace {

using Workspace = Pipeline::Workspace;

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
  Parts(const Definition& definition, const Configs& configs, const TokenizerSource& source)
      : vocabulary(definition),
        special(definition, vocabulary, configs, source),
        pipeline(definition, vocabulary, special.added()),
        decoder(definition.settings["decoder"]) {}

  std::optional<std::string_view> text_of(int32_t id) const {
    const std::optional<std::string_view> text = pipeline.added().text_of(id);
    return text ? text : vocabulary.text_of(id);
  }

  void encode(std::string_view text, std::vector<int32_t>& ids, std::vector<TextSpan>* spans,
              bool finds_special = true) const {
    require_utf8(text);
    std::unique_ptr<Workspace> workspace = workspaces.take();
    workspace->finds_special = finds_special;
    pipeline.encode(text, *workspace, ids, spans);
    workspaces.give_back(std::move(workspace));
  }

  void decode(int32_t id, Decoding& decoding, std::string& text) const {
    if (const std::optional<std::string_view> token = text_of(id)) decoding.push(*token, text);
  }

  Vocabulary vocabulary;
  SpecialTokens special;
  Pipeline pipeline;
  Decoder decoder;
  mutable WorkspacePool workspaces;
};

Tokenizer Tokenizer::load(const TokenizerSource& source) {
  const Configs configs(source);
  return Tokenizer(std::make_unique<const Parts>(read_definition(source, configs), configs, source));
}

Tokenizer::Tokenizer(std::unique_ptr<const Parts> parts) : parts_(std::move(parts)) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

void Tokenizer::encode(std::string_view text, std::vector<int32_t>& ids) const { parts_->encode(text, ids, nullptr); }

void Tokenizer::encode(std::string_view text, std::vector<int32_t>& ids, std::vector<TextSpan>& spans) const {
  parts_->encode(text, ids, &spans);
}

void Tokenizer::encode_literally(std::string_view text, std::vector<int32_t>& ids) const {
  parts_->encode(text, ids, nullptr, /*finds_special=*/false);
}

std::span<const int32_t> Tokenizer::prefix() const { return parts_->special.prefix(); }
std::span<const int32_t> Tokenizer::suffix() const { return parts_->special.suffix(); }
std::span<const NamedToken> Tokenizer::named_tokens() const { return parts_->special.named(); }
std::optional<int32_t> Tokenizer::named_token(std::string_view role) const { return parts_->special.id_for(role); }
std::span<const int32_t> Tokenizer::special_ids() const { return parts_->special.special_ids(); }
int32_t Tokenizer::size() const { return parts_->special.size(); }

std::string Tokenizer::token_text(int32_t id) const { return std::string(parts_->text_of(id).value_or("")); }
std::optional<int32_t> Tokenizer::token_id(std::string_view text) const { return parts_->special.id_of(text); }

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
