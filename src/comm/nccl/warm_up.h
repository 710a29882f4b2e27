#pragma once

#include "comm/mesh.h"
#include "device/device.h"

namespace trireme::nccl {

// Sets those of NCCL's variables that the user has not. Call it before the process has a second thread.
void set_default_variables();

// NCCL takes device memory for a group at the first call of each kind. This makes every kind of call that a step and
// an export will make, so that what is free afterwards stays free. All ranks call it at once.
void warm_up(const Mesh& mesh, Device& device);

}  // namespace trireme::nccl
