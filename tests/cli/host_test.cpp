// The program and its scripts on hosts as sites set them up.

#include <fmt/format.h>

#include <array>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

#include "cli/long_run.h"

namespace trireme::test {
namespace {

using Host = LongRun;

// As /proc/net writes them: "0100007F" is 127.0.0.1.
std::vector<std::string> listening_addresses(const std::vector<ProcessId>& processes) {
  std::set<std::string> sockets;
  std::error_code gone;
  for (const ProcessId& process : processes) {
    for (const auto& entry : fs::directory_iterator(fmt::format("/proc/{}/fd", process.pid), gone))
      sockets.insert(fs::read_symlink(entry, gone).string());
  }
  std::vector<std::string> addresses;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream lines(table);
    for (std::string line; std::getline(lines, line);) {
      std::istringstream stream(line);
      const Words fields{std::istream_iterator<std::string>(stream), {}};
      if (fields.at(3) == "0A" && sockets.contains("socket:[" + fields.at(9) + "]"))
        addresses.push_back(fields[1].substr(0, fields[1].find(':')));
    }
  }
  return addresses;
}

TEST_F(Host, LocalRanksListenOnLoopbackOnly) {
  Process running = start(endless() + Words{"--ranks=2"});
  ASSERT_TRUE(reaches(running, 1));
  const Words addresses = listening_addresses(running.family());
  EXPECT_EQ(std::set(addresses.begin(), addresses.end()), std::set<std::string>{"0100007F"});
}

TEST_F(Host, OpenMpsBindingTakesNoCoresAway) {
  const auto device_line = [&](const Words& variables, const std::string& output) {
    const std::string err =
        run_command(Words{"env", "-u", "OMP_NUM_THREADS"} + variables + Words{path()} + job(1, output)).err;
    const size_t start = err.find("device:");
    return err.substr(start, err.find('\n', start) - start);
  };
  const std::string plain = device_line({}, "plain");
  EXPECT_EQ(device_line({"OMP_PROC_BIND=master"}, "bound"), plain);
  EXPECT_EQ(device_line({"OMP_PLACES=cores"}, "placed"), plain);
}

TEST_F(Host, NoCommandPrintsAPassword) {
  const std::string url = "https://bob:hush@127.0.0.1:9/a.jsonl";
  folder_.write("other.log", "Traceback (most recent call last):\nRuntimeError: cannot fetch " + url + "\n");
  for (const Words& command : {job(1) + Words{"data.train=" + url}, job(1) + Words{"model.source=" + url},
                               Words{"explain", "other.log"}, Words{"explain", "other.log", "--json"},
                               Words{"import", "--", "--model_name_or_path", "a/b", "--train_file", url}}) {
    const Outcome outcome = run(command);
    EXPECT_TRUE(mentions(outcome.out + outcome.err, {"bob:***@"})) << command.back();
    EXPECT_EQ((outcome.out + outcome.err).find("hush"), std::string::npos) << command.back();
  }
}

TEST_F(Host, SetUpRefusesAnUnsupportedSystemBeforeItInstalls) {
  const auto set_up = [&](const std::string& system, const std::string& library) {
    for (const auto& [tool, text] : {std::pair<std::string, std::string>{"uname", "echo " + system},
                                     {"getconf", "echo " + library},
                                     {"dpkg-query", "exit 1"},
                                     {"sudo", "echo installing >&2; exit 1"},
                                     {"apt-get", "echo installing >&2; exit 1"}})
      fs::permissions(folder_.write("bin/" + tool, "#!/bin/sh\n" + text + "\n"), fs::perms::owner_all);
    return run_command({"env", "-u", "CONDA_PREFIX", "PATH=" + (folder_ / "bin").string() + ":/usr/bin:/bin",
                        golden("../../scripts/setup").string(), "build"});
  };
  for (const auto& [system, library, named] : {std::array{"Linux x86_64", "glibc 2.35", "environment.yml"},
                                               {"Linux x86_64", "", "glibc"},
                                               {"Linux riscv64", "glibc 2.40", "riscv64"},
                                               {"Darwin arm64", "", "Darwin"}}) {
    const Outcome outcome = set_up(system, library);
    EXPECT_TRUE(outcome.exited(2, {named}));
    EXPECT_EQ(outcome.err.find("nstalling"), std::string::npos) << outcome.err;
  }
  EXPECT_TRUE(set_up("Linux aarch64", "glibc 2.36").exited(2, {"installing"}));
}

}  // namespace
}  // namespace trireme::test
