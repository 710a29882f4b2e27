#include "device/cuda/module/cublas.h"

#include <fmt/format.h>

#include <type_traits>
#include <utility>
#include <vector>

#include "device/cuda/module/status.h"

namespace trireme::cuda {
namespace {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

}  // namespace

class Cublas::Plan final : public MatmulPlan {
 public:
  Plan(const Cublas& cublas, const MatmulShape& shape, uintptr_t bias, int most_candidates)
      : cublas_(cublas),
        lt_(cublas.lt_),
        beta_(shape.accumulates ? 1 : 0),
        // Plain fp32 arithmetic: only the FAST compute types allow TF32.
        operation_(make(lt_.MatmulDescCreate, lt_.MatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F)),
        a_(layout(shape.a)),
        b_(layout(shape.b)),
        d_(layout(shape.d)) {
    set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, shape.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, shape.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (shape.adds_bias) {
      set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointer(bias));  // the heuristics look at its alignment
    }
    find_candidates(shape, most_candidates);
  }

  int candidates() const override { return static_cast<int>(algorithms_.size()); }

  bool run(int candidate, const MatmulOperands& operands, uintptr_t workspace, void* stream) override {
    if (operands.bias != 0) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointer(operands.bias));
    const cublasStatus_t status =
        lt_.Matmul(cublas_.handle_, operation_.get(), &operands.alpha, pointer(operands.a), a_.get(),
                   pointer(operands.b), b_.get(), &beta_, pointer(operands.d), d_.get(), pointer(operands.d), d_.get(),
                   &algorithms_[candidate], pointer(workspace), kWorkspaceBytes, static_cast<cudaStream_t>(stream));
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    cublas_.check(status, "starting a matmul");
    return true;
  }

 private:
  template <class Handle, class... Parameters, class... Arguments>
  Owned<Handle> make(cublasStatus_t (*create)(Handle*, Parameters...), cublasStatus_t (*destroy)(Handle),
                     Arguments... arguments) const {
    Handle handle = nullptr;
    cublas_.check(create(&handle, arguments...), "describing a matmul");
    return {handle, destroy};
  }

  Owned<cublasLtMatrixLayout_t> layout(const MatrixLayout& matrix) const {
    return make(lt_.MatrixLayoutCreate, lt_.MatrixLayoutDestroy,
                matrix.dtype == DType::kBF16 ? CUDA_R_16BF : CUDA_R_32F, matrix.rows, matrix.cols, matrix.leading);
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) {
    cublas_.check(lt_.MatmulDescSetAttribute(operation_.get(), attribute, &value, sizeof(T)), "describing a matmul");
  }

  void find_candidates(const MatmulShape& shape, int most) {
    const auto preference = make(lt_.MatmulPreferenceCreate, lt_.MatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      cublas_.check(lt_.MatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof(value)),
                    "describing a matmul");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
    // The other ways to split a long sum round its parts to the output's dtype.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, static_cast<uint32_t>(shape.a.alignment));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, static_cast<uint32_t>(shape.b.alignment));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, static_cast<uint32_t>(shape.d.alignment));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, static_cast<uint32_t>(shape.d.alignment));

    std::vector<cublasLtMatmulHeuristicResult_t> results(most);
    int count = 0;
    const cublasStatus_t status =
        lt_.MatmulAlgoGetHeuristic(cublas_.handle_, operation_.get(), a_.get(), b_.get(), d_.get(), d_.get(),
                                   preference.get(), most, results.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return;
    cublas_.check(status, "choosing a matmul's algorithm");
    for (int i = 0; i < count; ++i) {
      if (results[i].state == CUBLAS_STATUS_SUCCESS) algorithms_.push_back(results[i].algo);
    }
  }

  const Cublas& cublas_;
  const CublasLibrary& lt_;
  float beta_;
  Owned<cublasLtMatmulDesc_t> operation_;
  Owned<cublasLtMatrixLayout_t> a_;
  Owned<cublasLtMatrixLayout_t> b_;
  Owned<cublasLtMatrixLayout_t> d_;
  std::vector<cublasLtMatmulAlgo_t> algorithms_;
};

Cublas::Cublas(std::string place) : place_(std::move(place)) { check(lt_.Create(&handle_), "starting"); }

Cublas::~Cublas() { lt_.Destroy(handle_); }

std::unique_ptr<MatmulPlan> Cublas::plan(const MatmulShape& shape, uintptr_t bias, int most_candidates) const {
  return std::make_unique<Plan>(*this, shape, bias, most_candidates);
}

void Cublas::check(cublasStatus_t status, const char* activity) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw_library_failure(place_, fmt::format("cuBLASLt failed while {}: {}", activity, lt_.GetStatusName(status)),
                        status == CUBLAS_STATUS_ALLOC_FAILED);
}

}  // namespace trireme::cuda
