#pragma once

namespace trireme {

// Set by a thread whose requests go on whether or not the run does, such as a lease's. They are no sign of progress,
// and would hide a stall from the watchdog. Their retries are not logged.
inline thread_local bool is_errand_thread = false;

}  // namespace trireme
