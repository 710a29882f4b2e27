#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trireme::diagnose {

// A PCRE2 pattern of this program's own, over bytes. A space in it matches any run of white space, or none.
class Regex {
 public:
  // What the named groups took.
  class Groups {
   public:
    std::string_view text(const char* name) const;  // empty if there is no such group, or it took no part
    std::optional<int> number(const char* name) const;

   private:
    friend class Regex;
    const Regex* regex_ = nullptr;
    std::vector<std::string_view> texts_;
  };

  explicit Regex(std::string_view pattern);

  // The first match that begins before `limit`. It refers to `text`.
  std::optional<Groups> find(std::string_view text, size_t limit = std::string_view::npos) const;

 private:
  struct Code;
  std::shared_ptr<Code> code_;
};

}  // namespace trireme::diagnose
