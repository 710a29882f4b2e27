#include "cli/program.h"

#include <nlohmann/json.hpp>

#include <fcntl.h>
#include <pty.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "comm/mpi/mpi_library.h"

namespace trireme::test {
namespace {

bool has_variable(const ProcessId& process, const std::string& assignment) {
  std::ifstream environment("/proc/" + std::to_string(process.pid) + "/environ");
  for (std::string each; std::getline(environment, each, '\0');) {
    if (each == assignment) return true;
  }
  return false;
}

}  // namespace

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

Process::Process(const Words& command, const fs::path& folder, int terminal) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, streams_.write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, streams_.write("err", "").c_str(), O_WRONLY, 0);
  if (terminal >= 0) {
    for (const int stream : {STDIN_FILENO, STDERR_FILENO}) posix_spawn_file_actions_adddup2(&actions, terminal, stream);
  }

  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const ScopedVariable mark("TRIREME_TEST_PROCESS", streams_.path().string());
  expect(posix_spawnp(&pid_, words[0], &actions, nullptr, words.data(), environ) == 0, "the program starts");
  posix_spawn_file_actions_destroy(&actions);
}

Process::~Process() {
  for (const ProcessId& process : family()) process.signal(SIGKILL);
  if (!status_) ::waitpid(pid_, nullptr, 0);
}

std::vector<ProcessId> Process::family() const {
  std::vector<ProcessId> all = descendants();
  std::erase_if(all, [&](const ProcessId& each) {
    return !has_variable(each, "TRIREME_TEST_PROCESS=" + streams_.path().string());
  });
  return all;
}

std::optional<ProcessId> Process::rank(int number) const {
  for (const ProcessId& each : family()) {
    for (const char* name : {"OMPI_COMM_WORLD_RANK=", "PMI_RANK=", "TRIREME_RANK="}) {
      if (has_variable(each, name + std::to_string(number))) return each;
    }
  }
  return std::nullopt;
}

void Process::signal(int number) const {
  if (!status_) ::kill(pid_, number);
}

bool Process::is_running() {
  if (int status = 0; !status_ && ::waitpid(pid_, &status, WNOHANG) == pid_)
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return !status_;
}

bool Process::await(const std::function<bool()>& condition) {
  using namespace std::chrono_literals;
  for (const auto deadline = std::chrono::steady_clock::now() + 200s;
       is_running() && std::chrono::steady_clock::now() < deadline;) {
    if (condition()) return true;
    std::this_thread::sleep_for(1ms);
  }
  return false;
}

Outcome Process::wait() {
  await([] { return false; });
  return {status_.value_or(-1), read_file(streams_ / "out"), err()};
}

Program::Program()
    : cache_("HF_HUB_CACHE", (folder_ / "cache").string()),
      data_cache_("TRIREME_CACHE", (folder_ / "cache").string()) {}

std::string Program::path() { return PROGRAM; }

Words Program::launcher(int ranks) {
  const ScopedVariable module("TRIREME_MPI_MODULE", fs::path(path()).parent_path() / "../lib/trireme-mpi.so");
  return MpiLibrary().local_launch_command(ranks) + Words{path()};
}

Outcome Program::run_command(const Words& command) const { return Process(command, folder_.path()).wait(); }

bool Program::reaches(Process& process, int64_t update, const std::string& output) const {
  return process.await([&] {
    std::stringstream metrics;
    metrics << std::ifstream(folder_ / output / "metrics.jsonl").rdbuf();
    return metrics.str().find("\"step\":" + std::to_string(update) + ",") != std::string::npos;
  });
}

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
  Outcome outcome = Process(Words{path()} + arguments, folder_.path(), terminal).wait();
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

bool Program::prints_status(const Outcome& outcome) const {
  nlohmann::json wanted = status().raw();
  wanted["output"] = fs::canonical(folder_ / "out").string();
  return outcome.json().raw() == wanted;
}

}  // namespace trireme::test
