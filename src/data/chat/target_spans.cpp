#include "data/chat/target_spans.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/pulse.h"
#include "data/rows/row.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace trireme {
namespace {

using jinja::Stretch;
constexpr size_t kNotFound = std::string_view::npos;
constexpr std::string_view kMarkRemedy =
    "use a template that puts {% generation %} and {% endgeneration %} around what the assistant says";

size_t common_length(std::string_view a, std::string_view b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

class SpanFinder {
 public:
  SpanFinder(jinja::Sandbox& box, const Conversation& conversation, const ChatTemplate& chat_template,
             const TurnFrame& frame, bool allows_late_content, const OnChatWarning& warn)
      : box_(box),
        request_(conversation.request),
        turns_(conversation.turns),
        template_(chat_template),
        frame_(frame),
        allows_late_content_(allows_late_content),
        warn_(warn),
        whole_(chat_template.render(box, request_)),
        found_{whole_.text} {}

  TargetSpans find() {
    drop_repeated_names();
    if (allows_late_content_) drop_late_empty_content(whole_);
    check_that_no_target_is_lost();
    if (template_.has_generation_blocks()) take_generation_blocks();
    if (found_.spans.empty()) trace_turns();
    for (const TurnSpan& span : found_.spans) {
      if (whole_.text.substr(span.begin, span.end - span.begin).find("</think>") != kNotFound)
        found_.traits |= kHasReasoning;
    }
    if (const jinja::Value* const thinks = thinking_variable(); thinks != nullptr && !thinks->truth()) {
      found_.traits |= kSkipsThinking;
    }
    found_.written = std::move(whole_.stretches);
    return std::move(found_);
  }

 private:
  [[noreturn]] void fail(size_t message, std::string_view what, std::string_view remedy) const {
    throw BadRow{fmt::format("the chat template ({}) {}", template_.place(),
                             fmt::format(fmt::runtime(what), turns_[message].name())),
                 std::string(remedy)};
  }

  const jinja::Value* thinking_variable() const { return find_entry(request_.variables, "enable_thinking"); }

  // Some templates write a function's name again above its result, where it is no part of the assistant's turn.
  void drop_repeated_names() {
    std::vector<size_t> names(turns_.size());
    std::erase_if(whole_.stretches, [&](const Stretch& stretch) {
      const size_t message = message_of(stretch);
      return part_of(stretch) == MessagePart::kCallName && ++names[message] > turns_[message].calls.size();
    });
  }

  // Some templates write a turn's calls, then their results, and only then the turn's own text, which is mostly empty.
  void drop_late_empty_content(Rendering& rendering) const {
    std::vector<bool> has_begun(turns_.size());
    std::vector<Stretch> kept;
    for (const Stretch& stretch : rendering.stretches) {
      const size_t message = message_of(stretch);
      const bool is_late = has_begun[message] && message_of(kept.back()) != message && turns_[message].is_target;
      if (!is_late || stretch.begin < stretch.end) kept.push_back(stretch);
      has_begun[message] = true;
    }
    rendering.stretches = std::move(kept);
  }

  void check_that_no_target_is_lost() {
    std::vector<bool> is_written(turns_.size());
    std::vector<size_t> names(turns_.size());
    for (const Stretch& stretch : whole_.stretches) {
      is_written[message_of(stretch)] = true;
      if (part_of(stretch) == MessagePart::kCallName) ++names[message_of(stretch)];
      if (part_of(stretch) == MessagePart::kReasoning && stretch.begin < stretch.end) found_.traits |= kHasReasoning;
    }
    for (size_t i = 0; i < turns_.size(); ++i) {
      const Turn& turn = turns_[i];
      if (turn.is_target && names[i] < turn.calls.size()) {
        fail(i, "leaves out a tool call of {}",
             fmt::format("set data.chat_template to one that writes every tool call, or data.ignore=[{}]",
                         turn.calls_key));
      }
      if (turn.is_target && !is_written[i]) {
        fail(i, "writes nothing of {}, so its targets cannot be found", "remove the message, or use another template");
      }
    }
  }

  void take_generation_blocks() {
    ChatRequest request = request_;
    request.generated = static_cast<jinja::Origin>(turns_.size()) * kMessageParts;
    const Rendering marked(template_.render(box_, request));
    auto said = whole_.stretches.begin();
    for (size_t i = 0; i < marked.stretches.size(); ++i) {
      const Stretch& block = marked.stretches[i];
      if (block.origin != request.generated) continue;
      while (said != whole_.stretches.end() && said->begin < block.begin) ++said;
      if (said != whole_.stretches.end() && said->end <= block.end && turns_[message_of(*said)].is_assistant() &&
          !turns_[message_of(*said)].is_target) {
        continue;
      }
      // An end token just outside the block still ends the turn, unless the template lays out its tokens itself.
      const std::string_view after = marked.gap_before(i + 1);
      const std::optional<TextSpan> end = frame_.find_end(after);
      const bool is_left_out = end && !template_.topics().token_marks &&
                               jinja::without_spaces(after.substr(0, end->begin)).empty() &&
                               !frame_.find_end(whole_.text.substr(block.begin, block.end - block.begin));
      found_.spans.push_back({block.begin, block.end + (is_left_out ? end->end : 0), 0, whole_.text.size()});
    }
  }

  void trace_turns() {
    const std::vector<Stretch>& stretches = whole_.stretches;
    std::vector<bool> is_done(turns_.size());
    std::vector<bool> has_content(turns_.size());
    const auto is_content = [](const Stretch& stretch) { return part_of(stretch) == MessagePart::kContent; };
    for (size_t first = 0, next = 0; first < stretches.size(); first = next) {
      const size_t message = message_of(stretches[first]);
      while (next < stretches.size() && message_of(stretches[next]) == message) ++next;
      if (!turns_[message].is_target) continue;
      const std::span run = std::span(stretches).subspan(first, next - first);
      const bool is_late_content =
          is_done[message] && allows_late_content_ && !has_content[message] && std::ranges::all_of(run, is_content);
      if (is_done[message] && !is_late_content)
        fail(message, "writes {} in two places, so its targets cannot be told", kMarkRemedy);
      is_done[message] = true;
      has_content[message] = std::ranges::any_of(run, is_content);

      TurnSpan span{.floor = first > 0 ? stretches[first - 1].end : 0,
                    .ceiling = next < stretches.size() ? stretches[next].begin : whole_.text.size()};
      span.begin = is_late_content ? run.front().begin : span.floor + header_length(message, first);
      span.end = stretches[next - 1].end + closing_length(message, next);
      found_.spans.push_back(span);
    }
  }

  // What the template writes after the text of the message `anchor`, or all of it with no anchor, if the conversation
  // stops after `count` messages. Only this tail is compared with the whole, so what comes before it may be rewritten.
  std::optional<std::string> tail(size_t count, std::optional<size_t> anchor, bool prompts,
                                  bool without_thinking = false) {
    ChatRequest request = request_;
    request.messages = request.messages.part(0, count);
    request.add_generation_prompt = prompts;
    request.without_thinking = without_thinking;
    jinja::Sandbox box;
    std::optional<std::string> found;
    try {
      Rendering part(template_.render(box, request));
      if (allows_late_content_) drop_late_empty_content(part);
      size_t index = part.stretches.size();
      if (anchor && index > 0 && message_of(part.stretches[index - 1]) == *anchor) found = part.gap_before(index);
      if (!anchor) found = part.text;
    } catch (const InputError&) {
      // A template may refuse a conversation that stops here.
    }
    box_.spend(box.steps());
    pulse::beat();
    return found;
  }

  // How much of the gap before a turn's first stretch is given to the model, and not produced by it.
  size_t header_length(size_t message, size_t first) {
    const std::string_view gap = whole_.gap_before(first);
    const auto [known, is_new] = headers_.try_emplace(gap);
    if (is_new) {
      known->second = prompt_length(gap, message,
                                    first > 0 ? std::optional(message_of(whole_.stretches[first - 1])) : std::nullopt);
    }
    if (known->second) return *known->second;
    if (part_of(whole_.stretches[first]) == MessagePart::kContent) return gap.size();
    fail(message, "starts {} in another way than its generation prompt does, so its targets cannot be told",
         kMarkRemedy);
  }

  std::optional<size_t> prompt_length(std::string_view gap, size_t message, std::optional<size_t> anchor) {
    std::optional<std::string> prompt = tail(message, anchor, /*prompts=*/true);
    if (!prompt) return std::nullopt;
    *prompt += frame_.missing_prompt;
    if (prompt->starts_with(gap)) return gap.size();
    // An empty block of reasoning that the template makes up is no part of what the assistant said.
    if (template_.topics().thinking && thinking_variable() == nullptr) {
      const std::optional<std::string> direct = tail(message, anchor, /*prompts=*/true, /*without_thinking=*/true);
      if (direct && gap.starts_with(*direct) && direct->size() > common_length(gap, *prompt)) {
        found_.traits |= kSkipsThinking;
        return direct->size();
      }
    }
    if (gap.starts_with(*prompt)) return prompt->size();

    const std::optional<std::string> bare = tail(message, anchor, /*prompts=*/false);
    if (!bare) return std::nullopt;
    const size_t closing = common_length(*bare, *prompt);
    if (const size_t common = common_length(gap, *prompt); common > closing) {
      // They part inside the header, as <think> does from <tool_call>, and a tag is not split.
      const size_t bracket = gap.substr(0, common).find_last_of("<>");
      return bracket != kNotFound && gap[bracket] == '<' ? bracket : common;
    }
    // The template closes the message before in another way when it is the last.
    const std::string_view header = std::string_view(*prompt).substr(closing);
    const size_t at = jinja::without_spaces(header).empty() ? kNotFound : gap.rfind(header);
    return at != kNotFound ? std::optional(at + header.size()) : std::nullopt;
  }

  // How much of the gap after a turn's last stretch belongs to the turn.
  size_t closing_length(size_t message, size_t next) {
    const std::string_view gap = whole_.gap_before(next);
    if (const std::optional<TextSpan> end = frame_.find_end(gap)) return end->end;
    if (turns_[message].calls.empty()) {
      warn_("end",
            "the template writes no end token after an assistant's turn, so the model cannot learn to stop there; add "
            "{{ eos_token }}");
      return 0;
    }
    const std::optional<std::string> last = tail(message + 1, message, /*prompts=*/false);
    const std::string_view closing = last ? jinja::without_spaces(*last, jinja::Side::kRight) : "";
    if (last && gap.starts_with(closing)) return closing.size();
    fail(message, "writes no end token after {}, so its targets cannot be told", kMarkRemedy);
  }

  jinja::Sandbox& box_;
  const ChatRequest& request_;
  const std::vector<Turn>& turns_;
  const ChatTemplate& template_;
  const TurnFrame& frame_;
  bool allows_late_content_;
  const OnChatWarning& warn_;
  Rendering whole_;
  TargetSpans found_;
  // By the gap's text, so that a long conversation is rendered a few times, and not once for each turn.
  std::map<std::string_view, std::optional<size_t>> headers_;
};

}  // namespace

TargetSpans find_target_spans(jinja::Sandbox& box, const Conversation& conversation, const ChatTemplate& chat_template,
                              const TurnFrame& frame, bool allows_late_content, const OnChatWarning& warn) {
  return SpanFinder(box, conversation, chat_template, frame, allows_late_content, warn).find();
}

}  // namespace trireme
