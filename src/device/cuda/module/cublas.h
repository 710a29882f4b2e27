#pragma once

#include <cublasLt.h>

#include <memory>
#include <string>

#include "device/cuda/matmul_plan.h"
#include "device/cuda/module/shared_library.h"

namespace trireme::cuda {

// The functions of $TRIREME_CUBLAS_LIBRARY, or of the toolkit's libcublasLt. Making one throws if any is missing.
struct CublasLibrary {
  SharedLibrary library{variable_or("TRIREME_CUBLAS_LIBRARY", "libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR))};

#define TRIREME_LOAD(name) decltype(&cublasLt##name) name = TRIREME_FIND(library, cublasLt##name)
  TRIREME_LOAD(GetVersion);
  TRIREME_LOAD(GetStatusName);
  TRIREME_LOAD(Create);
  TRIREME_LOAD(Destroy);
  TRIREME_LOAD(MatmulDescCreate);
  TRIREME_LOAD(MatmulDescDestroy);
  TRIREME_LOAD(MatmulDescSetAttribute);
  TRIREME_LOAD(MatrixLayoutCreate);
  TRIREME_LOAD(MatrixLayoutDestroy);
  TRIREME_LOAD(MatmulPreferenceCreate);
  TRIREME_LOAD(MatmulPreferenceDestroy);
  TRIREME_LOAD(MatmulPreferenceSetAttribute);
  TRIREME_LOAD(MatmulAlgoGetHeuristic);
  TRIREME_LOAD(Matmul);
#undef TRIREME_LOAD
};

// cuBLASLt on the current GPU, which errors call `place`.
class Cublas {
 public:
  explicit Cublas(std::string place);
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas();

  std::unique_ptr<MatmulPlan> plan(const MatmulShape& shape, uintptr_t bias, int most_candidates) const;

 private:
  class Plan;

  void check(cublasStatus_t status, const char* activity) const;

  std::string place_;
  CublasLibrary lt_;
  cublasLtHandle_t handle_ = nullptr;
};

}  // namespace trireme::cuda
