#pragma once

// A profile's `credential_process`: a program that prints keys as JSON. AWS's own tool supplies roles and single
// sign-on this way. All clients and threads of a process share what it printed.

#include <string>

#include "store/s3/credentials.h"

namespace trireme {

// Runs `command`, with no shell, unless its last keys are still good for a while. If it then fails, those keys stand
// in; with none, that is an InputError at `place`. Nothing that it prints on stdout goes into a message.
Credentials credentials_from_process(const std::string& command, const std::string& place);

// The server has called these keys expired, so the program that gave them, if one did, is run again.
void note_expiry(const Credentials& keys);

}  // namespace trireme
