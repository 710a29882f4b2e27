#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/files.h"

namespace trireme::test {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kHasSanitizers = true;
#else
inline constexpr bool kHasSanitizers = false;
#endif

// A committed file or folder under tests/golden.
fs::path golden(const fs::path& name);

// A fresh folder, removed with everything in it at the end of the test.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }
  // Creates the file, and the folders above it, and returns its path.
  fs::path write(const fs::path& name, std::string_view contents) const;

 private:
  fs::path path_;
};

// Sets or unsets an environment variable until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::optional<std::string>& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

::testing::AssertionResult mentions(std::string_view text, std::initializer_list<std::string_view> parts);

// `action` throws an Error with this status and a remedy, and the message and remedy hold all of `parts`.
::testing::AssertionResult fails(ExitStatus status, const std::function<void()>& action,
                                 std::initializer_list<std::string_view> parts);

inline ::testing::AssertionResult refuses(const std::function<void()>& action,
                                          std::initializer_list<std::string_view> parts) {
  return fails(ExitStatus::kBadInput, action, parts);
}

}  // namespace trireme::test
