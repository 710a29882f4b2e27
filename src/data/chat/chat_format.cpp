#include "data/chat/chat_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/wording.h"
#include "data/chat/pairs.h"
#include "data/chat/target_spans.h"
#include "data/chat/template_drops.h"
#include "data/chat/text_in_parts.h"
#include "data/rows/row.h"
#include "data/sample.h"
#include "text/jinja/strings.h"

namespace trireme {
namespace {

struct FramedTemplate {
  FramedTemplate(const ChatSource::Variant& source, const Tokenizer& tokenizer, std::span<const int32_t> stop_ids,
                 ChatDate date)
      : chat_template(source, tokenizer.named_tokens(), date),
        frame(chat_template, tokenizer, stop_ids),
        call_form(CallForm::of(chat_template)) {}

  ChatTemplate chat_template;
  TurnFrame frame;
  CallForm call_form;
};

// A token that reaches back into the header is a target unless all that it has of the turn is whitespace.
std::vector<int32_t> labels_of(const TargetSpans& targets, std::span<const int32_t> ids,
                               std::span<const TextSpan> tokens) {
  const auto has_words = [&](size_t begin, size_t end) {
    return begin < end && !jinja::without_spaces(targets.text.substr(begin, end - begin)).empty();
  };
  std::vector<int32_t> labels(ids.size(), kNoTarget);
  auto turn = targets.spans.begin();
  for (size_t i = 1; i < ids.size(); ++i) {
    const TextSpan& token = tokens[i];
    while (turn != targets.spans.end() && turn->end <= token.begin) ++turn;
    if (turn == targets.spans.end()) break;
    if (token.begin < turn->begin && !has_words(turn->begin, std::min(token.end, turn->end))) continue;
    if (has_words(token.begin, turn->floor) || has_words(turn->ceiling, token.end)) {
      throw BadRow{fmt::format("the one token '{}' holds both the assistant's text and another message's",
                               printable(targets.text.substr(token.begin, token.end - token.begin))),
                   "use a chat template that puts something between the messages"};
    }
    labels[i] = ids[i];
  }
  return labels;
}

// Runs `action`, and makes each of its failures a BadRow.
template <class Action>
auto as_row(Action action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw BadRow{error.what(), error.remedy()};
  } catch (const jinja::Fault& fault) {
    throw BadRow{fault.problem, std::string(fault.remedy)};
  }
}

}  // namespace

struct ChatFormat::Parts {
  Parts(const ChatSource& source, const Tokenizer& own_tokenizer, std::span<const int32_t> stop_ids, ChatDate date)
      : tokenizer(own_tokenizer), usual(source.usual, tokenizer, stop_ids, date) {
    if (source.for_tools) for_tools.emplace(*source.for_tools, tokenizer, stop_ids, date);
  }

  const FramedTemplate& choose(const jinja::Value& tools) const {
    return for_tools && tools.truth() ? *for_tools : usual;
  }

  void warn_once(std::string_view topic, const std::string& message) const {
    const std::scoped_lock lock(mutex);
    if (warned.emplace(topic).second) log::warning("{}: {}", usual.chat_template.place(), message);
  }

  const Tokenizer& tokenizer;
  FramedTemplate usual;
  std::optional<FramedTemplate> for_tools;
  std::vector<int32_t> end_ids;
  mutable std::mutex mutex;
  mutable std::set<std::string> warned;
};

ChatFormat::ChatFormat(const ChatSource& source, const Tokenizer& tokenizer, std::span<const int32_t> stop_ids,
                       ChatDate date) {
  std::vector<int32_t> stops(stop_ids.begin(), stop_ids.end());
  if (tokenizer.eos()) stops.push_back(*tokenizer.eos());
  auto parts = std::make_unique<Parts>(source, tokenizer, stops, date);
  for (const std::string& end : parts->usual.frame.usual_ends) {
    if (const std::optional<int32_t> id = tokenizer.token_id(end)) {
      parts->end_ids.push_back(*id);
    } else {
      log::warning(
          "{}: turns end with {}, which is not one token, so Transformers will not stop at it; add it to "
          "model.added_tokens",
          source.usual.place, printable(end));
    }
  }
  parts_ = std::move(parts);
}

ChatFormat::ChatFormat(ChatFormat&&) noexcept = default;
ChatFormat::~ChatFormat() = default;

ChatSample ChatFormat::encode(const ChatRow& row, const ReadOptions& options) const {
  return as_row([&] {
    jinja::Sandbox box;
    const jinja::Value tools = read_tools(box, row, options);
    const FramedTemplate& chosen = parts_->choose(tools);
    const CallForm form = options.since(2) ? chosen.call_form : CallForm();
    const Conversation conversation = read_conversation(box, row, tools, chosen.chat_template, form, options);
    if (std::ranges::none_of(conversation.turns, &Turn::is_assistant)) {
      throw BadRow{"the conversation has no assistant's turn to learn from", "add the answer, or remove the row"};
    }
    const ChatTemplate& chat_template = chosen.chat_template;
    const auto warn = [&](std::string_view topic, const std::string& message) { parts_->warn_once(topic, message); };
    const bool in_pairs = options.tokenising.chat_turns == ChatTurns::kPairs;
    const TargetSpans targets =
        in_pairs ? find_responses(box, conversation, chat_template)
                 : find_target_spans(box, conversation, chat_template, chosen.frame, options.since(2), warn);
    ChatSample sample{.traits = targets.traits,
                      .unread = conversation.unread,
                      .template_drops = find_template_drops(box, conversation, chat_template, targets.written,
                                                            options.ignored.extras)};
    TextInParts text(targets.text, parts_->tokenizer);
    text.cut_at_marks(box, chat_template, conversation.request);
    for (size_t i = 0; in_pairs && i < targets.spans.size(); ++i) {
      const TurnSpan& response = targets.spans[i];
      text.cut_at(response.begin);
      text.cut_at(response.end);
      sample.has_empty_turn |=
          response.begin == response.end || response.begin == (i > 0 ? targets.spans[i - 1].end : 0);
    }
    if (options.tokenising.special_as_text) text.keep_messages_literal(box, chat_template, conversation.request);
    std::vector<TextSpan> tokens;
    text.encode(sample.ids, tokens);
    if (sample.ids.empty()) throw BadRow{"the conversation has no text", "remove the row"};
    sample.labels = labels_of(targets, sample.ids, tokens);
    return sample;
  });
}

std::vector<int32_t> ChatFormat::encode_prompt(const ChatRow& row) const {
  return as_row([&] {
    jinja::Sandbox box;
    const jinja::Value tools = read_tools(box, row);
    const FramedTemplate& chosen = parts_->choose(tools);
    ChatRequest request = read_conversation(box, row, tools, chosen.chat_template, chosen.call_form).request;
    request.add_generation_prompt = true;
    const std::string prompt =
        std::string(chosen.chat_template.render(box, request).text()) + chosen.frame.missing_prompt;
    TextInParts text(prompt, parts_->tokenizer);
    text.cut_at_marks(box, chosen.chat_template, request);
    std::vector<int32_t> ids;
    std::vector<TextSpan> tokens;
    text.encode(ids, tokens);
    return ids;
  });
}

std::span<const std::string> ChatFormat::end_texts() const { return parts_->usual.frame.usual_ends; }
std::vector<int32_t> ChatFormat::end_ids() const { return parts_->end_ids; }
bool ChatFormat::leaves_turns_open() const { return parts_->usual.frame.is_known && end_texts().empty(); }

}  // namespace trireme
