#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace trireme::jinja {

struct Limits {
  int64_t steps = 100'000'000;  // a statement, an operator, an item visited or 16 bytes read
  int64_t depth = 500;          // of statements, expressions, calls and values inside one another
  int64_t memory = 512 << 20;   // bytes
  int64_t text = 64 << 20;      // bytes in the output, or in any other text
};

// What went wrong in a template. Whoever catches it knows the line, and makes it an InputError.
struct Fault {
  std::string problem;
  std::string_view remedy = "correct the template, or the conversation if it lacks what the template needs";
};

[[noreturn]] void fail(std::string problem);
[[noreturn]] void fail_as_unsupported(std::string_view what);

// A growing array in a sandbox. Growth leaves the old elements where they were, so spans stay valid.
template <class T>
struct Array {
  T* data = nullptr;
  size_t size = 0;
  size_t capacity = 0;

  std::span<T> span() const { return {data, size}; }
};

// The memory and the work of one rendering. Values live until the sandbox goes, and then all go at once: they need no
// reference counts, and neither a cycle nor a deep nest can harm. Past a limit, it throws Fault.
class Sandbox {
 public:
  // Counts one level of recursion while it lives.
  class Level {
   public:
    explicit Level(Sandbox& box) : box_(box) {
      box.spend(1);
      if (box.depth_ >= box.limits_.depth) box.fail_on_depth();
      ++box.depth_;
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --box_.depth_; }

   private:
    Sandbox& box_;
  };

  explicit Sandbox(const Limits& limits = {}) : limits_(limits) {}
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  void spend(size_t steps) {
    steps_ += static_cast<int64_t>(steps);
    if (steps_ > limits_.steps) fail_on_steps();
  }
  void spend_on_bytes(size_t bytes) { spend(1 + bytes / 16); }
  void check_text_size(size_t bytes) const;
  int64_t steps() const { return steps_; }

  template <class T>
  T* make(const T& value) {
    return std::construct_at(allocate<T>(1), value);
  }

  template <class T>
  void append(Array<T>& array, std::span<const T> more) {
    if (array.size + more.size() > array.capacity) {
      const size_t capacity = std::max({array.size + more.size(), 2 * array.capacity, 96 / sizeof(T)});
      T* const data = allocate<T>(capacity);
      std::uninitialized_copy_n(array.data, array.size, data);
      array.data = data;
      array.capacity = capacity;
    }
    std::uninitialized_copy_n(more.data(), more.size(), array.data + array.size);
    array.size += more.size();
  }

  template <class T>
  void push(Array<T>& array, const T& element) {
    append(array, std::span(&element, 1));
  }

 private:
  template <class T>
  T* allocate(size_t count) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= 8);
    return static_cast<T*>(allocate_bytes(count * sizeof(T)));
  }
  void* allocate_bytes(size_t bytes);
  [[noreturn]] void fail_on_steps() const;
  [[noreturn]] void fail_on_depth() const;

  Limits limits_;
  int64_t steps_ = 0;
  int64_t depth_ = 0;
  int64_t memory_ = 0;
  std::vector<std::unique_ptr<std::byte[]>> blocks_;
  std::span<std::byte> room_;
};

}  // namespace trireme::jinja
