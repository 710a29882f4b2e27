// A CUDA module of some other version.

#include <cstdint>

extern "C" const void* trireme_cuda() {
  static const uint64_t version = 0;
  return &version;
}
