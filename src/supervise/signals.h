#pragma once

#include <span>

namespace trireme::signals {

// From now on SIGTERM, SIGINT, SIGUSR1, SIGUSR2, SIGXCPU and SIGHUP (unless nohup ignores it) only ask the run to stop;
// and a closed pipe or a file's size limit is an error of the write, not the end of the process.
void catch_requests_to_stop();
// Blocks or unblocks all but SIGHUP. A program that is started inherits this.
void hold_requests_to_stop(bool held);
// The first of them, or 0.
int request_to_stop();
// Whether Ctrl-C has been pressed again, a second or more after the first request.
bool is_insisted_on();

// Any other fatal signal that can be caught is reported to these sockets, as a Report, before it takes effect.
// A rank that goes without a word was therefore killed by SIGKILL.
void send_last_words_to(std::span<const int> sockets);

// If the process is frozen by then, the kernel wakes it. None of its own threads could.
void wake_after(int seconds);

// The process's first thread runs no further, whatever it is in. For when the process is about to exit.
void halt_main_thread();

}  // namespace trireme::signals
