#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace trireme::diagnose {

// Finds any of several hundred ASCII fragments at one table look-up a byte (Aho-Corasick). Spaces count neither in a
// fragment nor in the text, and each text continues the last, so a message is found wherever it was wrapped.
class FragmentSearch {
 public:
  struct Hit {
    int fragment;
    int end;  // in the text
  };

  explicit FragmentSearch(std::span<const std::string> fragments);

  // The hits in order of their ends. They last until the next call.
  std::span<const Hit> find(std::string_view text);
  void start_anew() { state_ = 0; }

 private:
  using State = uint16_t;
  static constexpr size_t kSymbols = 128;
  static constexpr State kEndsFragment = 0x8000;  // set in a transition, above the state

  State insert(std::string_view fragment);
  void add_fallbacks();

  std::array<uint8_t, 256> symbol_of_{};
  std::vector<State> next_;               // [state][symbol]
  std::vector<std::vector<int>> ending_;  // the fragments that end in each state
  State state_ = 0;
  std::vector<Hit> hits_;
};

}  // namespace trireme::diagnose
