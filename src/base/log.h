#pragma once

#include <fmt/format.h>

#include <functional>
#include <string_view>
#include <utility>

#include "base/files.h"

namespace trireme::log {

enum class Level { kInfo, kWarning, kError };

using Console = std::function<void(Level, std::string_view message)>;

// Where messages are shown. With none set, they are dropped, so a library never prints by itself.
void set_console(Console console);

// While it lives, messages also go to a file, with their time; those from before it opened come first.
class ToFile {
 public:
  explicit ToFile(const fs::path& path);
  ToFile(const ToFile&) = delete;
  ToFile& operator=(const ToFile&) = delete;
  ~ToFile();
};

void write(Level level, std::string_view message);

// For what the console shows in another way, such as progress.
void write_to_file_only(Level level, std::string_view message);

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace trireme::log
