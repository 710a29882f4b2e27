#include "support/s3_server.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <stdexcept>
#include <thread>

#include "store/s3/client.h"

namespace trireme::test {
namespace {

// Each listens on two ports: one for HTTP, then one for gRPC.
constexpr std::array<std::string_view, 4> kServices = {"s3", "master", "volume", "filer"};
constexpr std::chrono::seconds kLongestStart{120};

bool is_installed() { return ::access(WEED, X_OK) == 0; }

// SO_REUSEADDR lets the server bind the port as well, while the kernel hands it to nobody else.
int reserve_port(int& port) {
  const int descriptor = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int on = 1;
  expect(::bind(descriptor, generic, size) == 0 && ::getsockname(descriptor, generic, &size) == 0 &&
             ::setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0,
         "a loopback port is free");
  port = ntohs(address.sin_port);
  return descriptor;
}

// With an empty environment, and in a folder of its own, so that it finds none of the user's settings.
pid_t spawn(std::vector<std::string> command, const fs::path& folder) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  std::string home = "HOME=" + folder.string();
  std::array<char*, 2> variables = {home.data(), nullptr};

  const pid_t child = ::fork();
  expect(child >= 0, "the test can start a process");
  if (child > 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::chdir(folder.c_str()) == 0) {
    const int log = ::open("log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ::dup2(log, STDOUT_FILENO);
    ::dup2(log, STDERR_FILENO);
    ::execve(arguments[0], arguments.data(), variables.data());
  }
  ::_exit(127);
}

// Creates the buckets if need be, and tries the volumes of each.
bool is_serving(int port) {
  for (const char* bucket : {"bucket", "public"}) {
    S3Client client({.credentials = {S3Environment::kKeyId, S3Environment::kSecret},
                     .endpoint = fmt::format("http://127.0.0.1:{}", port)},
                    bucket);
    const auto send = [&](HttpRequest::Method method, const char* key, std::string_view body = {}) {
      S3Request request{.method = method, .key = key, .body = body, .effort = S3Effort::kOnce};
      return client.send(request).succeeded();
    };
    using enum HttpRequest::Method;
    send(kPut, "");
    if (!send(kPut, "probe", "probe") || !send(kGet, "probe") || !send(kDelete, "probe")) return false;
  }
  return true;
}

}  // namespace

S3Environment::S3Environment(const std::string& endpoint) {
  for (const char* name :
       {"AWS_ENDPOINT_URL_S3", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "AWS_SESSION_TOKEN", "AWS_PROFILE",
        "AWS_DEFAULT_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_MAX_ATTEMPTS", "AWS_CA_BUNDLE",
        "TRIREME_S3_TIMEOUT", "http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"}) {
    set(name, std::nullopt);
  }
  set("AWS_ENDPOINT_URL", endpoint);
  set("AWS_ACCESS_KEY_ID", kKeyId);
  set("AWS_SECRET_ACCESS_KEY", kSecret);
  set("AWS_SHARED_CREDENTIALS_FILE", home / "credentials");
  set("AWS_CONFIG_FILE", home / "config");
  set("TRIREME_CACHE", home / "cache");
}

S3Environment::~S3Environment() {
  while (!variables_.empty()) variables_.pop_back();
}

void S3Environment::forget_keys() {
  set("AWS_ACCESS_KEY_ID", std::nullopt);
  set("AWS_SECRET_ACCESS_KEY", std::nullopt);
}

bool S3Server::is_skipped() { return !is_installed() && !environment_variable("TRIREME_REQUIRE_ALL"); }

S3Server::S3Server() : ports_(2 * kServices.size()) {
  if (!is_installed()) throw std::runtime_error(kNotInstalled);
  for (int& port : ports_) reservations_.push_back(reserve_port(port));
  environment_.emplace(fmt::format("http://127.0.0.1:{}", ports_[0]));
  folder_.write("identities.json", fmt::format(R"({{"identities": [
      {{"name": "test", "actions": ["Admin"], "credentials": [{{"accessKey": "{}", "secretKey": "{}"}}]}},
      {{"name": "anonymous", "actions": ["Read:public", "List:public"]}}]}})",
                                               S3Environment::kKeyId, S3Environment::kSecret));
  start();
}

S3Server::~S3Server() {
  kill();
  for (const int descriptor : reservations_) ::close(descriptor);
}

void S3Server::kill() {
  if (process_ == 0) return;
  ::kill(process_, SIGKILL);
  ::waitpid(process_, nullptr, 0);
  process_ = 0;
}

void S3Server::start() {
  expect(process_ == 0, "the server is not running");
  process_ = spawn(command(), folder_.path());
  wait_until_ready();
}

void S3Server::freeze() const {
  expect(process_ != 0, "the server is running");
  ::kill(process_, SIGSTOP);
  ::waitpid(process_, nullptr, WUNTRACED);
}

void S3Server::thaw() const {
  expect(process_ != 0, "the server is running");
  ::kill(process_, SIGCONT);
}

std::vector<std::string> S3Server::command() const {
  std::vector<std::string> words = {WEED,
                                    "-logtostderr",
                                    "server",
                                    "-dir=" + folder_.path().string(),
                                    "-ip=127.0.0.1",
                                    "-ip.bind=127.0.0.1",
                                    "-master.telemetry=false",
                                    "-master.peers=none",
                                    "-master.volumeSizeLimitMB=256",
                                    "-volume.max=100",
                                    "-volume.minFreeSpace=0",
                                    "-filer.localSocket=filer.sock",
                                    "-s3",
                                    "-s3.config=identities.json",
                                    "-s3.localSocket=s3.sock",
                                    "-s3.iam=false",
                                    "-s3.port.iceberg=0"};
  for (size_t i = 0; i < kServices.size(); ++i) {
    words.push_back(fmt::format("-{}.port={}", kServices[i], ports_[2 * i]));
    words.push_back(fmt::format("-{}.port.grpc={}", kServices[i], ports_[2 * i + 1]));
  }
  return words;
}

void S3Server::wait_until_ready() {
  const auto deadline = std::chrono::steady_clock::now() + kLongestStart;
  while (!is_serving(ports_[0])) {
    if (::waitpid(process_, nullptr, WNOHANG) == process_) process_ = 0;
    if (process_ == 0 || std::chrono::steady_clock::now() > deadline) {
      kill();
      throw std::runtime_error("SeaweedFS did not start:\n" + read_file(folder_ / "log"));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

}  // namespace trireme::test
