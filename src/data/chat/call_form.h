#pragma once

#include "text/chat_template.h"

namespace trireme {

// The form in which a template expects a tool call. Rows come in several, and a template that gets another form fails,
// drops the call or quotes it twice. The default takes every form as it is.
struct CallForm {
  enum class NoContent { kAbsent, kEmpty, kNull };

  // Renders small conversations to see which forms come out right.
  static CallForm of(const ChatTemplate& chat_template);

  bool takes_objects = true;  // as the arguments; at least one of these two holds
  bool takes_texts = true;
  NoContent no_content = NoContent::kAbsent;  // in a message that is only a call
  bool takes_empty_content = true;
  bool takes_function_role = true;  // for a result, as well as "tool"
};

}  // namespace trireme
