#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/wording.h"

namespace trireme::log {
namespace {

constexpr size_t kMostEarlyMessages = 200;

struct Message {
  spdlog::log_clock::time_point time;
  Level level;
  std::string text;
};

struct State {
  std::mutex mutex;
  Console console;
  std::unique_ptr<spdlog::logger> file;
  std::vector<Message> early;  // logged before there was a file
};

State& state() {
  static State instance;
  return instance;
}

void record(spdlog::logger& file, const Message& message) {
  const auto level = message.level == Level::kInfo      ? spdlog::level::info
                     : message.level == Level::kWarning ? spdlog::level::warn
                                                        : spdlog::level::err;
  file.log(message.time, {}, level, message.text);
}

}  // namespace

void set_console(Console console) {
  const std::scoped_lock lock(state().mutex);
  state().console = std::move(console);
}

ToFile::ToFile(const fs::path& path) {
  const std::scoped_lock lock(state().mutex);
  auto& file = state().file;
  try {
    file = std::make_unique<spdlog::logger>("", std::make_shared<spdlog::sinks::basic_file_sink_st>(path.string()));
  } catch (const spdlog::spdlog_ex& error) {
    throw RunError(path.string(), error.what(), "check the disk's free space and the permissions");
  }
  file->set_pattern("%Y-%m-%d %H:%M:%S.%e %-7l %v");
  file->flush_on(spdlog::level::info);
  for (const Message& message : std::exchange(state().early, {})) record(*file, message);
}

ToFile::~ToFile() {
  const std::scoped_lock lock(state().mutex);
  state().file.reset();
}

void write_to_file_only(Level level, std::string_view message) {
  const std::scoped_lock lock(state().mutex);
  Message entry{spdlog::log_clock::now(), level, printable(message)};
  if (state().file) {
    record(*state().file, entry);
  } else if (state().early.size() < kMostEarlyMessages) {
    state().early.push_back(std::move(entry));
  }
}

void write(Level level, std::string_view message) {
  write_to_file_only(level, message);
  const std::scoped_lock lock(state().mutex);
  if (state().console) state().console(level, printable(message));
}

}  // namespace trireme::log
