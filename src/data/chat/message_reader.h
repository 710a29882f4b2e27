#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/chat/conversation.h"

namespace trireme {

inline constexpr std::string_view kMessageRemedy = R"(write each message as {"role": "user", "content": "..."})";

// Makes one message, in any trainer's spelling, into what the template expects, and gives its texts their origins.
class MessageReader {
 public:
  // `index` is the message's place in what the template gets, and `number` its place in the row.
  MessageReader(jinja::Sandbox& box, const ChatTemplate& chat_template, const CallForm& form,
                const ReadOptions& options, size_t index, size_t number)
      : box_(box), template_(chat_template), form_(form), options_(options), index_(index), turn_{.number = number} {}

  // Appends to `unread` the keys that nothing reads. Throws BadRow.
  jinja::Value read(const jinja::Value& message, std::vector<std::string>& unread);
  const Turn& turn() const { return turn_; }

 private:
  [[noreturn]] void fail(std::string_view problem, std::string_view remedy) const;
  jinja::Value get(std::string_view key);
  void set(std::string_view key, const jinja::Value& value);
  jinja::Value marked(const jinja::Value& value, MessagePart part);

  void take_entries(const jinja::Value& message);
  void read_role(bool is_standard);
  void turn_into_calls(jinja::Value calls);
  void read_calls();
  jinja::Value in_expected_form(const jinja::Value& arguments);
  void read_reasoning();
  void read_content();
  void fill_in_no_content();
  jinja::Value read_parts(const jinja::Value& parts);
  bool is_learnt();
  void check_unread(const jinja::Value& object, std::vector<std::string>& unread) const;

  jinja::Sandbox& box_;
  const ChatTemplate& template_;
  const CallForm& form_;
  const ReadOptions& options_;
  size_t index_;
  Turn turn_;
  jinja::Entries entries_;
  std::vector<jinja::Value> parts_;  // of the content, if it came as a list
};

}  // namespace trireme
