#pragma once

#include <string>

#include "comm/nccl/module.h"
#include "device/cuda/cuda_library.h"

namespace trireme {

// NCCL: $TRIREME_NCCL_LIBRARY, or libnccl.so.2. Loading it starts nothing, and one GPU does without it.
class NcclLibrary {
 public:
  // Throws an InputError that says what is missing or too old.
  explicit NcclLibrary(const CudaLibrary& cuda);

  int version() const { return api_->version(); }  // 22105
  std::string name() const;                        // "NCCL 2.21.5"
  nccl::Api& api() const { return *api_; }

 private:
  nccl::Api* api_ = nullptr;
};

}  // namespace trireme
