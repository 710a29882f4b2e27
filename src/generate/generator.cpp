#include "generate/generator.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/json_writer.h"
#include "base/log.h"
#include "base/wording.h"
#include "data/encoding/token_ids.h"
#include "export/prompting.h"
#include "text/utf8.h"

namespace trireme {
namespace {

JsonValue message(std::string_view role, std::string_view content) { return {{"role", role}, {"content", content}}; }

void require_tools_to_show(const ChatFormat& format, const std::string& tools) {
  const std::string messages = json_text(JsonValue::array({message("user", "Hello")}));
  try {
    if (format.encode_prompt({.messages = messages, .tools = tools}) != format.encode_prompt({.messages = messages}))
      return;
  } catch (const BadRow& bad) {
    throw InputError("--tools", bad.problem, bad.remedy);
  }
  throw InputError("--tools", "the chat template has no place for tools, so the model would not see them",
                   "give one that has with --chat-template, or describe them in --system");
}

}  // namespace

Generator::Generator(GenerationRequest& request, Inputs& inputs, Device& device, LoadedModel::OpenWeights open_weights)
    : request_(request), inputs_(inputs), model_(request.job, inputs, device, std::move(open_weights)) {
  if (inputs_.architecture().head.fills_masks) {
    throw InputError(request_.job.model.source,
                     "it is a masked language model, which fills gaps and cannot continue a text",
                     "score it with `trireme eval`, or name a causal model");
  }
  replier_.emplace(inputs_);
  choose_format();
  PairFormat& pairs = request_.job.data.pair_format;
  if (pairs == PairFormat::kAuto || request_.form != GenerationRequest::Form::kAuto)
    pairs = uses_template() ? PairFormat::kChat : PairFormat::kRaw;
}

void Generator::choose_format() {
  using Form = GenerationRequest::Form;
  if (request_.form == Form::kRaw) return;
  const std::optional<Prompting> trained = recorded_prompting(inputs_.tokenizer_source());
  if (request_.form == Form::kAuto && trained == Prompting::kPlain) return;
  format_ = inputs_.chat_format();
  thinks_ = trained != Prompting::kChatWithoutThinking;
  if (format_ != nullptr) {
    if (!request_.tools.empty()) require_tools_to_show(*format_, request_.tools);
    if (request_.form == Form::kAuto && !trained) log::info("using the model's chat template; --raw leaves it out");
  } else if (request_.form == Form::kChat) {
    throw InputError(request_.job.model.source, "it has no chat template",
                     "give one with --chat-template, or use --raw to continue plain text");
  }
}

Replier::Options Generator::options() const {
  return {request_.samples, request_.max_tokens, request_.sampling, RandomStream(request_.seed, "sampling")};
}

Reply Generator::respond(const std::string& prompt, std::string_view place, const OnText& on_text) {
  Prompt asked{.is_chat = uses_template()};
  try {
    asked.ids = prompt_ids(prompt);
  } catch (const BadRow& bad) {
    throw InputError(place, bad.problem, bad.remedy);
  }
  const int64_t positions = inputs_.architecture().max_positions;
  Replier::Options one = options();
  one.first_prompt = responses_++;
  one.reuses_prompts = true;
  one.on_text = on_text;
  Decoder& decoder = model_.decoder_for({1, 1, std::ssize(asked.ids), std::min(request_.max_tokens, positions)});
  Reply reply = replier_->reply(decoder, {&asked, 1}, one, {}).front();
  if (!reply.has_ended && std::ssize(reply.ids) < request_.max_tokens)
    log::warning("stopped at the model's limit of {} positions", positions);
  if (uses_template()) history_.push_back({prompt, reply.text});
  return reply;
}

double Generator::answer_rows(const Ranks& ranks, const std::function<void(const Answered&)>& on_reply,
                              const std::function<void(double)>& on_progress) {
  // The last texts of a round finish beside empty slots, so a round has many times as many as there are slots.
  constexpr int64_t kTextsPerSlot = 8;
  const ScorerSpec& scoring = request_.job.eval.score;
  SampleSet rows;
  std::optional<Scorer> scorer;
  Decoder* decoder = nullptr;
  ranks.now(Activity::kReading);
  ranks.together([&] {
    rows = inputs_.prompts({.thinks = thinks_, .system = request_.system, .tools = request_.tools});
    if (scoring && ranks.leads()) scorer.emplace(scoring, "--score").check_answers(rows, "--input");
  });
  ranks.now(Activity::kLoading);
  ranks.together([&] {
    decoder = &model_.decoder_for({divide_up(rows.size() * request_.samples, ranks.size()),
                                   divide_up(rows.size(), ranks.size()) + (ranks.size() > 1 ? 1 : 0), rows.longest(),
                                   std::min(request_.max_tokens, inputs_.architecture().max_positions)});
  });
  // The ranks' devices may differ, and all must cut the rows alike.
  const int64_t slots = std::stoll(ranks.from_leader([&] { return std::to_string(decoder->limits().texts); }));
  const int64_t in_round = divide_up(kTextsPerSlot * slots * ranks.size(), request_.samples);

  const auto start = std::chrono::steady_clock::now();
  Replier::Options round = options();
  for (; round.first_prompt < rows.size(); round.first_prompt += in_round) {
    ranks.now(Activity::kEvaluating);
    std::vector<Prompt> prompts;
    for (int64_t i = round.first_prompt; i < std::min(rows.size(), round.first_prompt + in_round); ++i)
      prompts.push_back(*Prompt::of(rows[i]));
    round.on_progress = [&](double share) {
      on_progress((static_cast<double>(round.first_prompt) + share * static_cast<double>(prompts.size())) /
                  static_cast<double>(rows.size()));
    };
    const std::vector<Reply> replies =
        replier_->reply_together(*decoder, prompts, round, ranks, {ranks.rank(), ranks.size()});
    const std::vector<double> scores =
        scoring ? score_together(scorer, prompts, replies, ranks) : std::vector<double>();
    ranks.now(Activity::kReporting);
    ranks.on_leader([&] {
      for (int64_t i = 0; i < std::ssize(replies); ++i) {
        on_reply({prompts[i / request_.samples], replies[i], scoring ? std::optional(scores[i]) : std::nullopt});
      }
    });
  }
  return seconds_since(start);
}

std::vector<int32_t> Generator::encode(const std::string& prompt, std::span<const Exchange> history) {
  if (!uses_template()) return encode_start(inputs_.tokenizer(), prompt);
  JsonValue messages = JsonValue::array();
  for (const Exchange& exchange : history) {
    messages.push_back(message("user", exchange.prompt));
    messages.push_back(message("assistant", exchange.reply));
  }
  messages.push_back(message("user", prompt));
  return format_->encode_prompt({.messages = json_text(messages),
                                 .tools = request_.tools,
                                 .variables = thinks_ ? "" : R"({"enable_thinking": false})",
                                 .system = request_.system});
}

std::vector<int32_t> Generator::prompt_ids(const std::string& prompt) {
  if (const size_t valid = utf8::valid_length(prompt); valid < prompt.size()) {
    throw BadRow{fmt::format("the text is not valid UTF-8 at byte {}", valid), "convert it to UTF-8"};
  }
  const Architecture& architecture = inputs_.architecture();
  const int64_t room_to_answer = std::min(request_.max_tokens, architecture.max_positions / 4);
  std::vector<int32_t> ids = encode(prompt, history_);
  int64_t forgotten = 0;
  while (std::ssize(ids) + room_to_answer > architecture.max_positions && forgotten < std::ssize(history_)) {
    ids = encode(prompt, std::span(history_).subspan(++forgotten));
  }
  check_ids(ids, inputs_.tokenizer(), architecture.vocabulary);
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

}  // namespace trireme
