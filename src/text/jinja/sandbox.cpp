#include "text/jinja/sandbox.h"

#include <fmt/format.h>

#include "base/wording.h"

namespace trireme::jinja {
namespace {

#ifdef TRIREME_FUZZING
constexpr size_t kBlockBytes = 0;  // an allocation for each object, whose bounds the sanitizer then knows
#else
constexpr size_t kBlockBytes = 32 << 10;
#endif
constexpr std::string_view kLimitRemedy = "look for a runaway loop in the template, or shorten the conversation";

}  // namespace

void fail(std::string problem) { throw Fault{std::move(problem)}; }

void fail_as_unsupported(std::string_view what) {
  throw Fault{fmt::format("{} is not supported", what), "write the template without it"};
}

void Sandbox::check_text_size(size_t bytes) const {
  if (bytes <= static_cast<size_t>(limits_.text)) return;
  throw Fault{fmt::format("the template writes more than {} of text", format_bytes(limits_.text)), kLimitRemedy};
}

void* Sandbox::allocate_bytes(size_t bytes) {
  bytes = (bytes + 7) / 8 * 8;
  memory_ += static_cast<int64_t>(bytes);
  if (memory_ > limits_.memory) {
    throw Fault{fmt::format("the template needs more than {} of memory", format_bytes(limits_.memory)), kLimitRemedy};
  }
  const auto new_block = [&](size_t size) {
    return std::span(blocks_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(size)).get(), size);
  };
  if (bytes > room_.size()) {
    if (bytes > kBlockBytes / 8) return new_block(bytes).data();
    room_ = new_block(kBlockBytes);
  }
  void* const start = room_.data();
  room_ = room_.subspan(bytes);
  return start;
}

void Sandbox::fail_on_steps() const {
  throw Fault{fmt::format("the template takes more than {} steps", format_count(limits_.steps)), kLimitRemedy};
}

void Sandbox::fail_on_depth() const {
  throw Fault{fmt::format("the template or its data nests more than {} levels deep", limits_.depth),
              "look for a macro that calls itself without end"};
}

}  // namespace trireme::jinja
