#include "cli/program.h"

#include <fcntl.h>
#include <pty.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>
#include <thread>

namespace trireme::test {

::testing::AssertionResult Outcome::exited(int wanted, std::initializer_list<std::string_view> parts) const {
  if (status != wanted) return ::testing::AssertionFailure() << "exit status " << status << ":\n" << err;
  return mentions(err, parts);
}

std::vector<Json> json_lines(const std::string& text) {
  std::vector<Json> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(Json::parse(line, "a line", "unused"));
  return lines;
}

Program::Program() : cache_("HF_HUB_CACHE", (folder_ / "cache").string()) {}

std::string Program::path() { return PROGRAM; }

Outcome Program::spawn(const Words& command, int terminal) const {
  const TempFolder streams;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder_.path().c_str());
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, streams.write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, streams.write("err", "").c_str(), O_WRONLY, 0);
  if (terminal >= 0) posix_spawn_file_actions_adddup2(&actions, terminal, STDERR_FILENO);

  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  pid_t pid = 0;
  int status = 0;
  expect(posix_spawnp(&pid, words[0], &actions, nullptr, words.data(), environ) == 0, "the program starts");
  posix_spawn_file_actions_destroy(&actions);
  ::waitpid(pid, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(streams / "out"),
          read_file(streams / "err")};
}

Outcome Program::run_command(const Words& command) const { return spawn(command, -1); }

Outcome Program::run_in_terminal(const Words& arguments) const {
  const ScopedVariable term("TERM", "xterm");
  const winsize size{.ws_row = 24, .ws_col = 100};
  int screen = 0;
  int terminal = 0;
  expect(::openpty(&screen, &terminal, nullptr, nullptr, &size) == 0, "a terminal opens");
  std::string shown;
  std::thread reader([&] {
    char buffer[4096];
    for (ssize_t got = 0; (got = ::read(screen, buffer, sizeof buffer)) > 0;) shown.append(buffer, got);
  });
  Outcome outcome = spawn(Words{path()} + arguments, terminal);
  ::close(terminal);
  reader.join();
  ::close(screen);
  outcome.err = shown;
  return outcome;
}

Words Program::golden_job(const std::string& command, const std::string& output, const std::string& model) {
  return {command, golden("models/job.json").string(), "model.source=" + (golden("models") / model).string(),
          "output=" + output};
}

fs::path Program::write_config(const std::string& more) const {
  return folder_
      .write("tiny/config.json",
             R"({"model_type": "llama", "vocab_size": 67, "hidden_size": 32, "intermediate_size": 48,
             "num_hidden_layers": 3, "num_attention_heads": 8, "initializer_range": 0.1, )" +
                 more + "}")
      .parent_path();
}

std::vector<Json> Program::events(const std::string& kind, const std::string& output) const {
  std::vector<Json> lines = json_lines(read_file(folder_ / output / "metrics.jsonl"));
  std::erase_if(lines, [&](const Json& line) { return line["event"].string() != kind; });
  return lines;
}

}  // namespace trireme::test
