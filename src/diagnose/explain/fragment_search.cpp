#include "diagnose/explain/fragment_search.h"

#include "base/error.h"

namespace trireme::diagnose {

FragmentSearch::FragmentSearch(std::span<const std::string> fragments) : next_(kSymbols), ending_(1) {
  for (size_t byte = ' '; byte < kSymbols; ++byte) symbol_of_[byte] = static_cast<uint8_t>(byte);
  symbol_of_['\t'] = ' ';
  for (int i = 0; i < std::ssize(fragments); ++i) {
    const State last = insert(fragments[i]);
    ending_[last].push_back(i);
  }
  add_fallbacks();

  std::vector<State> flag_of(ending_.size());
  for (size_t state = 0; state < ending_.size(); ++state) flag_of[state] = ending_[state].empty() ? 0 : kEndsFragment;
  for (State& next : next_) next |= flag_of[next];
  for (size_t state = 0; state < ending_.size(); ++state) next_[state * kSymbols + ' '] = static_cast<State>(state);
}

FragmentSearch::State FragmentSearch::insert(std::string_view fragment) {
  State state = 0;
  for (const char byte : fragment) {
    if (byte == ' ') continue;
    const size_t edge = state * kSymbols + symbol_of_[static_cast<uint8_t>(byte)];
    if (next_[edge] == 0) {
      expect(ending_.size() < kEndsFragment, "the fragments fit the automaton");
      next_[edge] = static_cast<State>(ending_.size());
      ending_.emplace_back();
      next_.resize(next_.size() + kSymbols);
    }
    state = next_[edge];
  }
  return state;
}

// A state without an edge of its own takes that of its longest suffix, which is shallower and so already complete.
void FragmentSearch::add_fallbacks() {
  std::vector<State> suffix_of(ending_.size());
  std::vector<State> by_depth = {0};
  for (size_t i = 0; i < by_depth.size(); ++i) {
    const State state = by_depth[i];
    State* own = &next_[state * kSymbols];
    const State* of_suffix = &next_[suffix_of[state] * kSymbols];
    for (size_t symbol = 0; symbol < kSymbols; ++symbol) {
      const State fallback = state == 0 ? 0 : of_suffix[symbol];
      const State child = own[symbol];
      if (child == 0) {
        own[symbol] = fallback;
        continue;
      }
      suffix_of[child] = fallback;
      ending_[child].insert(ending_[child].end(), ending_[fallback].begin(), ending_[fallback].end());
      by_depth.push_back(child);
    }
  }
}

std::span<const FragmentSearch::Hit> FragmentSearch::find(std::string_view text) {
  hits_.clear();
  const State* next = next_.data();
  size_t state = state_;
  for (size_t at = 0; at < text.size(); ++at) {
    state = (next + symbol_of_[static_cast<uint8_t>(text[at])])[state * kSymbols];
    if (state < kEndsFragment) continue;
    state -= kEndsFragment;
    for (const int fragment : ending_[state]) hits_.push_back({fragment, static_cast<int>(at) + 1});
  }
  state_ = static_cast<State>(state);
  return hits_;
}

}  // namespace trireme::diagnose
