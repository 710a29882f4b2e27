#include "data/prompt.h"

#include <cstring>

#include "base/error.h"
#include "base/tensor.h"

namespace trireme {

// The count of ids, the ids, `is_chat`, and then each text as its count of bytes and whole words.
std::vector<int32_t> Prompt::words() const {
  std::vector<int32_t> all = {static_cast<int32_t>(ids.size())};
  all.insert(all.end(), ids.begin(), ids.end());
  all.push_back(is_chat ? 1 : 0);
  for (const std::string* text : {&question, &answer, &row}) {
    all.push_back(static_cast<int32_t>(text->size()));
    const size_t first = all.size();
    all.resize(first + divide_up(std::ssize(*text), sizeof(int32_t)));
    std::memcpy(all.data() + first, text->data(), text->size());
  }
  return all;
}

std::optional<Prompt> Prompt::of(const Sample& sample) {
  std::span<const int32_t> rest = sample.extra;
  if (rest.empty()) return std::nullopt;
  const auto take = [&](int64_t count) {
    expect(count >= 0 && count <= std::ssize(rest), "a sample's prompt is whole");
    const std::span<const int32_t> taken = rest.first(count);
    rest = rest.subspan(count);
    return taken;
  };
  const std::span<const int32_t> ids = take(take(1)[0]);
  Prompt prompt{.ids = {ids.begin(), ids.end()}, .is_chat = take(1)[0] != 0};
  for (std::string* text : {&prompt.question, &prompt.answer, &prompt.row}) {
    const int32_t bytes = take(1)[0];
    text->assign(reinterpret_cast<const char*>(take(divide_up(bytes, sizeof(int32_t))).data()), bytes);
  }
  return prompt;
}

}  // namespace trireme
