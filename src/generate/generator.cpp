#include "generate/generator.h"

#include <algorithm>
#include <utility>

#include "base/json_writer.h"
#include "base/log.h"
#include "base/wording.h"
#include "data/encoding/token_ids.h"
#include "export/prompting.h"
#include "generate/loaded_model.h"
#include "generate/reply_cutter.h"
#include "job/inputs.h"
#include "text/utf8.h"

namespace trireme {
namespace {

JsonValue message(std::string_view role, std::string_view content) { return {{"role", role}, {"content", content}}; }

}  // namespace

Generator::Generator(GenerationRequest request, const OnDownload& on_download)
    : request_(std::move(request)),
      inputs_(std::make_unique<Inputs>(request_.job, on_download)),
      model_(std::make_unique<LoadedModel>(request_.job, *inputs_)),
      sampler_(request_.sampling) {
  using Form = GenerationRequest::Form;
  if (inputs_->architecture().head.fills_masks) {
    throw InputError(request_.job.model.source,
                     "it is a masked language model, which fills gaps and cannot continue a text",
                     "score it with `trireme eval`, or name a causal model");
  }
  // Training ends samples with the tokenizer's EOS; a published model may list others.
  stop_ids_ = inputs_->stop_ids();
  if (const auto eos = inputs_->tokenizer().eos()) stop_ids_.push_back(*eos);
  if (request_.form == Form::kRaw) return;

  const std::optional<Prompting> trained = recorded_prompting(inputs_->tokenizer_source());
  if (request_.form == Form::kAuto && trained == Prompting::kPlain) return;
  format_ = inputs_->chat_format();
  thinks_ = trained != Prompting::kChatWithoutThinking;
  if (format_ != nullptr) {
    for (const int32_t id : format_->end_ids()) stop_ids_.push_back(id);
    if (request_.form == Form::kAuto && !trained) log::info("using the model's chat template; --raw leaves it out");
  } else if (request_.form == Form::kChat) {
    throw InputError(request_.job.model.source, "it has no chat template",
                     "give one with --chat-template, or use --raw to continue plain text");
  }
}

Generator::~Generator() = default;

Generation Generator::respond(const std::string& prompt, std::string_view place, const OnText& on_text) {
  std::vector<int32_t> ids;
  try {
    ids = prompt_ids(prompt);
  } catch (const BadRow& bad) {
    throw InputError(place, bad.problem, bad.remedy);
  }
  Generation generation = sample(std::move(ids), on_text);
  if (uses_template()) history_.push_back({prompt, generation.text});
  return generation;
}

std::vector<int32_t> Generator::encode(const std::string& prompt, std::span<const Exchange> history) {
  if (!uses_template()) return encode_start(inputs_->tokenizer(), prompt);
  JsonValue messages = JsonValue::array();
  for (const Exchange& exchange : history) {
    messages.push_back(message("user", exchange.prompt));
    messages.push_back(message("assistant", exchange.reply));
  }
  messages.push_back(message("user", prompt));
  return format_->encode_prompt({.messages = json_text(messages),
                                 .variables = thinks_ ? "" : R"({"enable_thinking": false})",
                                 .system = request_.system});
}

std::vector<int32_t> Generator::prompt_ids(const std::string& prompt) {
  if (const size_t valid = utf8::valid_length(prompt); valid < prompt.size()) {
    throw BadRow{fmt::format("the text is not valid UTF-8 at byte {}", valid), "convert it to UTF-8"};
  }
  const Architecture& architecture = inputs_->architecture();
  const int64_t room_to_answer = std::min(request_.max_tokens, architecture.max_positions / 4);
  std::vector<int32_t> ids = encode(prompt, history_);
  int64_t forgotten = 0;
  while (std::ssize(ids) + room_to_answer > architecture.max_positions && forgotten < std::ssize(history_)) {
    ids = encode(prompt, std::span(history_).subspan(++forgotten));
  }
  check_ids(ids, inputs_->tokenizer(), architecture.vocabulary);
  if (ids.empty()) throw BadRow{"it is empty, and this tokenizer adds no BOS to start from", "give some text"};
  if (std::ssize(ids) >= architecture.max_positions) {
    throw BadRow{
        fmt::format("it has {} tokens, and the model allows {} in all", ids.size(), architecture.max_positions),
        "shorten it"};
  }
  if (forgotten > 0) {
    log::warning("forgetting the first {}, to stay within the model's {} positions", count_of(forgotten, "exchange"),
                 architecture.max_positions);
    history_.erase(history_.begin(), history_.begin() + forgotten);
  }
  return ids;
}

Generation Generator::sample(std::vector<int32_t> ids, const OnText& on_text) {
  const int64_t most = std::min(request_.max_tokens, inputs_->architecture().max_positions - std::ssize(ids));
  const int64_t positions = std::ssize(ids) + most;
  model_->reserve(positions);

  // The prompt goes through the stream too, since a tokenizer may drop the space that starts a text.
  StreamDecoder stream(inputs_->tokenizer());
  for (const int32_t id : ids) stream.push(id);
  ReplyCutter reply(uses_template() ? format_->end_texts() : std::span<const std::string>());
  Generation generation;
  const auto emit = [&](const std::string& text) {
    generation.text += text;
    on_text(text);
  };
  const auto emit_piece = [&](const std::string& piece) { emit(uses_template() ? reply.push(piece) : piece); };

  while (std::ssize(ids) < positions && !generation.ended_by_eos) {
    const int32_t id = sampler_.next(model_->predict(ids));
    const bool stops = std::ranges::count(stop_ids_, id) > 0;
    if (!stops) {
      ids.push_back(id);
      generation.ids.push_back(id);
      emit_piece(stream.push(id));
    }
    generation.ended_by_eos = stops || reply.has_ended();
  }
  emit_piece(stream.finish());
  emit(reply.finish());
  if (!generation.ended_by_eos && most < request_.max_tokens) {
    log::warning("stopped at the model's limit of {} positions", positions);
  }
  return generation;
}

}  // namespace trireme
