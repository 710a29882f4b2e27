#include "data/chat/text_in_parts.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "data/chat/conversation.h"
#include "data/chat/turn_frame.h"

namespace trireme {

void TextInParts::cut_at_marks(jinja::Sandbox& box, const ChatTemplate& chat_template, ChatRequest request) {
  if (!chat_template.topics().token_marks) return;
  request.token_break = static_cast<jinja::Origin>(request.messages.size()) * kMessageParts;
  request.token_seam = request.token_break + 1;
  const Rendering marked(chat_template.render(box, request));
  for (const jinja::Stretch& mark : marked.stretches) {
    if (mark.origin >= request.token_break) parts_[mark.begin].goes_on = mark.origin == request.token_seam;
  }
}

void TextInParts::keep_messages_literal(jinja::Sandbox& box, const ChatTemplate& chat_template,
                                        const ChatRequest& request) {
  const auto is_special = [&](int32_t id) { return std::ranges::binary_search(tokenizer_.special_ids(), id); };
  const Rendering traced(chat_template.render(box, request));
  std::vector<int32_t> ids;
  for (const jinja::Stretch& said : traced.stretches) {
    ids.clear();
    tokenizer_.encode(text_.substr(said.begin, said.end - said.begin), ids);
    if (std::ranges::none_of(ids, is_special)) continue;
    const auto first = parts_.try_emplace(said.begin, Part{.goes_on = true}).first;
    const auto end = parts_.try_emplace(said.end, Part{.goes_on = true}).first;
    for (auto part = first; part != end; ++part) part->second.is_literal = true;
  }
}

void TextInParts::encode(std::vector<int32_t>& ids, std::vector<TextSpan>& spans) const {
  for (auto part = parts_.begin(); part != parts_.end(); ++part) {
    const size_t end = std::next(part) == parts_.end() ? text_.size() : std::next(part)->first;
    if (part->first < end) encode_part({part->first, end}, part->second, ids, spans);
  }
}

// Tokenizers have no call for the middle of a text, so such a part is tokenised after a line break, which is then taken
// off. A tokenizer that joins the break to what follows is of a kind that marks no start.
void TextInParts::encode_part(TextSpan span, Part part, std::vector<int32_t>& ids, std::vector<TextSpan>& spans) const {
  std::vector<int32_t> own_ids;
  std::vector<TextSpan> own_spans;
  const auto encode = [&](std::string_view text) {
    own_ids.clear();
    own_spans.clear();
    if (!part.is_literal) return tokenizer_.encode(text, own_ids, own_spans);
    tokenizer_.encode_literally(text, own_ids);
    own_spans.assign(own_ids.size(), {0, text.size()});
  };

  std::vector<int32_t> lead;
  if (part.goes_on) {
    tokenizer_.encode("\n", lead);
    encode("\n" + std::string(span.of(text_)));
    if (std::ranges::mismatch(lead, own_ids).in1 != lead.end()) lead.clear();
  }
  if (lead.empty()) encode(span.of(text_));
  const size_t extra = lead.empty() ? 0 : 1;
  const auto in_text = [&](size_t offset) { return span.begin + std::max(offset, extra) - extra; };
  for (size_t i = lead.size(); i < own_ids.size(); ++i) {
    ids.push_back(own_ids[i]);
    spans.push_back({in_text(own_spans[i].begin), in_text(own_spans[i].end)});
  }
}

}  // namespace trireme
