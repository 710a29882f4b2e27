#include "data/chat/turn_frame.h"

#include <algorithm>

#include "base/error.h"
#include "data/chat/conversation.h"
#include "text/jinja/strings.h"

namespace trireme {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

constexpr std::string_view kSomeTools = R"([{"type": "function", "function": {"name": "wait", "description": "Waits.",
    "parameters": {"type": "object", "properties": {}, "required": []}}}])";

// The template's own text in a conversation of two questions and two answers.
struct Probe {
  std::string after_question;
  std::string after_answer;
  std::string after_last_answer;
  std::string after_lone_question;  // when it is the last message, and no generation prompt is asked for
  bool has_generation_prompt;
};

std::optional<Probe> probe(const ChatTemplate& chat_template, std::string system, std::string tools) {
  const ChatRow row{.messages = R"([{"role": "user", "content": "One?"}, {"role": "assistant", "content": "Yes."},
                                    {"role": "user", "content": "Two?"}, {"role": "assistant", "content": "No."}])",
                    .tools = std::move(tools),
                    .system = std::move(system)};
  jinja::Sandbox box;
  ChatRequest request = read_conversation(box, row, read_tools(box, row), chat_template).request;
  const size_t question = request.messages.size() - 4;
  const auto after = [](const Rendering& rendering, size_t message) {
    size_t index = rendering.stretches.size();
    while (index > 0 && message_of(rendering.stretches[index - 1]) != message) --index;
    return std::string(index > 0 ? rendering.gap_before(index) : "");
  };
  try {
    const Rendering whole(chat_template.render(box, request));
    request.messages = request.messages.part(0, question + 1);
    const Rendering bare(chat_template.render(box, request));
    request.add_generation_prompt = true;
    return Probe{after(whole, question), after(whole, question + 1), after(whole, question + 3), after(bare, question),
                 chat_template.render(box, request).text() != bare.text};
  } catch (const InputError&) {
    return std::nullopt;  // it may still take real rows, and a row's own error says more
  }
}

std::optional<TextSpan> find_first(std::string_view text, std::span<const std::string> marks) {
  std::optional<TextSpan> first;
  for (const std::string& mark : marks) {
    const size_t at = mark.empty() ? kNowhere : text.find(mark);
    if (at != kNowhere && (!first || at < first->begin)) first = {at, at + mark.size()};
  }
  return first;
}

// Something like <|end|>, which this tokenizer has no token for.
std::optional<TextSpan> find_tag(std::string_view text) {
  for (size_t at = text.find('<'); at != kNowhere; at = text.find('<', at + 1)) {
    const size_t end = text.find_first_of("<> \n", at + 1);
    if (end != kNowhere && text[end] == '>') return TextSpan{at, end + 1};
  }
  return std::nullopt;
}

std::string text_at(std::string_view text, std::optional<TextSpan> span) {
  return std::string(span ? text.substr(span->begin, span->end - span->begin) : "");
}

std::vector<std::string> texts_of(const Tokenizer& tokenizer, std::span<const int32_t> ids) {
  std::vector<std::string> texts;
  for (const int32_t id : ids) texts.push_back(tokenizer.token_text(id));
  return texts;
}

}  // namespace

Rendering::Rendering(const jinja::Value& output) : text(output.text()) {
  for (jinja::Pieces pieces(output); const std::optional<jinja::Stretch> piece = pieces.next();) {
    if (piece->origin != jinja::kNoOrigin) stretches.push_back(*piece);
  }
}

std::string_view Rendering::gap_before(size_t index) const {
  const size_t begin = index > 0 ? stretches[index - 1].end : 0;
  return text.substr(begin, (index < stretches.size() ? stretches[index].begin : text.size()) - begin);
}

TurnFrame::TurnFrame(const ChatTemplate& chat_template, const Tokenizer& tokenizer, std::span<const int32_t> stop_ids)
    : all_ends(texts_of(tokenizer, stop_ids)) {
  std::optional<Probe> seen = probe(chat_template, "", "");
  // Some templates insist on a system message, or on tools.
  if (!seen) seen = probe(chat_template, "Be brief.", "");
  if (!seen) seen = probe(chat_template, "", std::string(kSomeTools));
  if (!seen) return;
  is_known = true;
  if (!seen->has_generation_prompt && seen->after_question.starts_with(seen->after_lone_question)) {
    missing_prompt = seen->after_question.substr(seen->after_lone_question.size());
    missing_prompt.erase(missing_prompt.find_last_not_of(' ') + 1);  // a space belongs to the answer's first token
  }

  const std::vector<std::string> specials = texts_of(tokenizer, tokenizer.special_ids());
  const auto closing_mark = [&](std::string_view text) {
    std::optional<TextSpan> span = find_end(text);
    if (!span) span = find_first(text, specials);
    return text_at(text, span ? span : find_tag(text));
  };
  std::string last = closing_mark(seen->after_last_answer);
  if (const std::string_view words = jinja::without_spaces(seen->after_last_answer);
      last.empty() && jinja::without_spaces(seen->after_answer).starts_with(words)) {
    last = words;  // such as "### End"
  }
  // After an earlier answer, the first mark may as well be the start of the next turn.
  std::string earlier = closing_mark(seen->after_answer);
  if (seen->after_last_answer.find(earlier) == kNowhere && earlier != closing_mark(seen->after_question)) earlier = "";
  all_ends.insert(all_ends.end(), {last, earlier});

  for (const std::string& text : {seen->after_last_answer, seen->after_answer}) {
    const std::string end = text_at(text, find_end(text));
    if (!end.empty() && std::ranges::count(usual_ends, end) == 0) usual_ends.push_back(end);
  }
}

std::optional<TextSpan> TurnFrame::find_end(std::string_view text) const { return find_first(text, all_ends); }

}  // namespace trireme
