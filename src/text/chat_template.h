#pragma once

#include <span>
#include <string>
#include <string_view>

#include "text/chat_source.h"
#include "text/jinja/template.h"
#include "text/tokenizer.h"

namespace trireme {

// What Transformers' apply_chat_template takes.
struct ChatRequest {
  jinja::Value messages;
  jinja::Value tools = jinja::Value::none();
  std::span<const jinja::Entry> variables;
  bool add_generation_prompt = false;
  bool without_thinking = false;  // sets enable_thinking to false, unless `variables` set it
  jinja::Origin generated = jinja::kNoOrigin;
  // The origins of two empty texts, with which a template tells where tokens must end.
  jinja::Origin token_break = jinja::kNoOrigin;
  jinja::Origin token_seam = jinja::kNoOrigin;
};

// One parsed template, with the variables that Transformers gives every rendering.
class ChatTemplate {
 public:
  // What the template's text speaks of. It cannot handle what it never names.
  struct Topics {
    bool tools;
    bool tool_calls;
    bool text_parts;   // content as a list of {type, text}
    bool thinking;     // enable_thinking
    bool token_marks;  // token_break or token_seam
  };

  // A template that does not parse is an InputError.
  ChatTemplate(const ChatSource::Variant& source, std::span<const NamedToken> tokens, ChatDate date);

  // A failure is an InputError that names the template's line.
  jinja::Value render(jinja::Sandbox& box, const ChatRequest& request) const;

  const std::string& place() const { return source_.place; }
  const Topics& topics() const { return topics_; }
  // Whether the template has `word` as a string.
  bool quotes(std::string_view word) const;
  // Whether the template names `key` as it would to look it up in a message.
  bool reads(std::string_view key) const;
  bool has_generation_blocks() const { return template_.has_generation_blocks(); }

 private:
  bool mentions(std::string_view text) const { return source_.text.find(text) != std::string::npos; }

  ChatSource::Variant source_;
  jinja::Template template_;
  Topics topics_;
  ChatDate date_;
  jinja::Sandbox constants_;
  jinja::Entries defaults_;
};

}  // namespace trireme
