#include "supervise/signals.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <mutex>

namespace trireme::signals {
namespace {

constexpr std::array kRequests = {SIGTERM, SIGINT, SIGUSR1, SIGUSR2, SIGXCPU};

std::atomic<int> first_request = 0;
std::atomic<int64_t> requested_at = 0;
std::atomic<bool> insisted = false;

std::array<std::atomic<int>, 2> listeners = {-1, -1};
std::array<struct sigaction, NSIG> earlier_actions;

void note_request(int signal) {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t milliseconds = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (first_request == 0) {
    requested_at = milliseconds;
    first_request = signal;
  } else if (signal == SIGINT && first_request == SIGINT && milliseconds - requested_at >= 1000) {
    insisted = true;
  }
}

// With only the calls that a signal handler may make. Signal 0 stands for a library's call of exit().
void say_last_words(int signal) {
  char line[] = "{\"crash\":  }\n";
  if (signal >= 10) line[9] = static_cast<char>('0' + signal / 10);
  line[10] = static_cast<char>('0' + signal % 10);
  for (const std::atomic<int>& socket : listeners) ::send(socket, line, sizeof line - 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

// The earlier action may be MPI's or a sanitizer's, which prints the stack.
void die_of(int signal) {
  say_last_words(signal);
  ::sigaction(signal, &earlier_actions[signal], nullptr);
  std::raise(signal);
}

struct sigaction action_on(int signal) {
  struct sigaction action {};
  ::sigaction(signal, nullptr, &action);
  return action;
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(signal, &action, nullptr);
}

void catch_fatal_signals() {
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGQUIT, SIGXCPU, SIGUSR2, SIGPIPE, SIGALRM,
                           SIGTERM, SIGINT, SIGUSR1, SIGHUP}) {
    earlier_actions[signal] = action_on(signal);
    const auto handler = earlier_actions[signal].sa_handler;
    const bool is_crash =
        signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGABRT;
    if (is_crash || handler == SIG_DFL) handle(signal, die_of);
  }
  std::atexit([] { say_last_words(0); });
}

}  // namespace

void catch_requests_to_stop() {
  for (const int signal : kRequests) handle(signal, note_request);
  if (action_on(SIGHUP).sa_handler != SIG_IGN) handle(SIGHUP, note_request);
  for (const int signal : {SIGPIPE, SIGXFSZ}) handle(signal, SIG_IGN);
}

void hold_requests_to_stop(bool held) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int signal : kRequests) ::sigaddset(&set, signal);
  ::sigprocmask(held ? SIG_BLOCK : SIG_UNBLOCK, &set, nullptr);
}

int request_to_stop() { return first_request; }
bool is_insisted_on() { return insisted; }

void send_last_words_to(std::span<const int> sockets) {
  for (size_t i = 0; i < listeners.size(); ++i) listeners[i] = i < sockets.size() ? sockets[i] : -1;
  static std::once_flag once;
  if (!sockets.empty()) std::call_once(once, catch_fatal_signals);
}

void wake_after(int seconds) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGCONT;
  const itimerspec delay{.it_value = {.tv_sec = seconds}};
  if (timer_t timer{}; ::timer_create(CLOCK_MONOTONIC, &event, &timer) == 0) ::timer_settime(timer, 0, &delay, nullptr);
}

void halt_main_thread() {
  handle(SIGRTMIN, [](int /*signal*/) {
    for (;;) ::pause();
  });
  ::syscall(SYS_tgkill, ::getpid(), ::getpid(), SIGRTMIN);
}

}  // namespace trireme::signals
