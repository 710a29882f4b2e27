// A stand-in for cuBLASLt, which computes from the descriptors alone, as cublasLt.h describes them.

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "device/cuda_simulator/simulator.h"

namespace trireme::test::simulator {
namespace {

constexpr int kAlgorithms = 4;
std::atomic<int> latest_algorithm = -1;
std::atomic<int64_t> heuristics_asked = 0;

struct Matrix {
  cudaDataType type;
  int64_t rows;
  int64_t cols;
  int64_t leading;
  void* data = nullptr;

  int64_t element_bytes() const { return type == CUDA_R_16BF ? 2 : 4; }
  bool is_on_device() const {
    return is_device_memory(reinterpret_cast<uintptr_t>(data), ((cols - 1) * leading + rows) * element_bytes());
  }
  Matrix at(const void* address) const { return {type, rows, cols, leading, const_cast<void*>(address)}; }

  float get(int64_t row, int64_t col) const {
    const int64_t i = row + col * leading;
    return type == CUDA_R_16BF ? static_cast<BFloat16*>(data)[i].to_float() : static_cast<float*>(data)[i];
  }
  void set(int64_t row, int64_t col, float value) const {
    const int64_t i = row + col * leading;
    if (type == CUDA_R_16BF) static_cast<BFloat16*>(data)[i] = BFloat16::from(value);
    if (type == CUDA_R_32F) static_cast<float*>(data)[i] = value;
  }
};

struct Operation {
  int32_t transpose_a = CUBLAS_OP_N;
  int32_t transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  uint32_t alignments[4] = {256, 256, 256, 256};
};

// It takes all that the preference allowed.
struct Algorithm {
  int number;
  Preference needs;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

template <class Ours, class Handle>
Ours& behind(Handle handle) {
  return *reinterpret_cast<Ours*>(handle);
}

template <class Handle, class Ours>
cublasStatus_t create(Handle* handle, const Ours& value) {
  *handle = reinterpret_cast<Handle>(new Ours(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Ours, class Handle>
cublasStatus_t destroy(Handle handle) {
  delete &behind<Ours>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t check(const Operation& op, const Matrix& a, const Matrix& b, const Matrix& c, const Matrix& d) {
  const bool ta = op.transpose_a == CUBLAS_OP_T;
  const bool tb = op.transpose_b == CUBLAS_OP_T;
  const bool fits = (ta ? a.cols : a.rows) == d.rows && (tb ? b.rows : b.cols) == d.cols &&
                    (ta ? a.rows : a.cols) == (tb ? b.cols : b.rows) && c.rows == d.rows && c.cols == d.cols;
  if (!fits || std::ranges::any_of(std::array{a, b, c, d}, [](const Matrix& m) { return m.leading < m.rows; }))
    return CUBLAS_STATUS_INVALID_VALUE;
  const bool has_types = a.type == b.type && c.type == d.type && (d.type == a.type || d.type == CUDA_R_32F);
  return has_types && !refuses("matmul") &&
                 (op.epilogue == CUBLASLT_EPILOGUE_DEFAULT || (op.bias != nullptr && !refuses("bias")))
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_NOT_SUPPORTED;
}

// The vectors along the sum, one after another.
std::vector<float> packed(const Matrix& m, bool sum_goes_down) {
  const auto [count, depth] = sum_goes_down ? std::pair(m.cols, m.rows) : std::pair(m.rows, m.cols);
  std::vector<float> values(count * depth);
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t k = 0; k < depth; ++k) values[i * depth + k] = sum_goes_down ? m.get(k, i) : m.get(i, k);
  }
  return values;
}

void multiply(const Operation& op, float alpha, const Matrix& a, const Matrix& b, float beta, const Matrix& c,
              const Matrix& d) {
  const std::vector<float> left = packed(a, op.transpose_a == CUBLAS_OP_T);
  const std::vector<float> right = packed(b, op.transpose_b == CUBLAS_OP_N);
  const int64_t depth = std::ssize(left) / d.rows;
  for (int64_t col = 0; col < d.cols; ++col) {
    for (int64_t row = 0; row < d.rows; ++row) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += double{left[row * depth + k]} * right[col * depth + k];
      const float bias = op.epilogue == CUBLASLT_EPILOGUE_BIAS ? d.at(op.bias).get(row, 0) : 0;
      d.set(row, col, static_cast<float>(alpha * sum + (beta != 0 ? beta * c.get(row, col) : 0) + bias));
    }
  }
}

}  // namespace

int last_algorithm() { return latest_algorithm; }
int64_t plans_made() { return heuristics_asked; }

}  // namespace trireme::test::simulator

using namespace trireme::test::simulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
size_t cublasLtGetVersion() { return CUBLAS_VERSION; }
const char* cublasLtGetStatusName(cublasStatus_t /*status*/) { return "CUBLAS_STATUS_SIMULATED"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, 0); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<int>(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t leading) {
  return create(layout, Matrix{type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), leading});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy<Matrix>(layout); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  require(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F, "matmuls are in true fp32");
  return create(operation, Operation{});
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) { return destroy<Operation>(operation); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  auto& op = behind<Operation>(operation);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return assign(op.transpose_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return assign(op.transpose_b, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return assign(op.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return assign(op.bias, value, bytes);
    default: return CUBLAS_STATUS_INVALID_VALUE;
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Preference{});
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  auto& wanted = behind<Preference>(preference);
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return assign(wanted.workspace_bytes, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return assign(wanted.reductions, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return assign(wanted.alignments[0], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return assign(wanted.alignments[1], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return assign(wanted.alignments[2], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return assign(wanted.alignments[3], value, bytes);
    default: return CUBLAS_STATUS_INVALID_VALUE;
  }
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  ++heuristics_asked;
  const cublasStatus_t status =
      check(behind<Operation>(operation), behind<Matrix>(a), behind<Matrix>(b), behind<Matrix>(c), behind<Matrix>(d));
  *count = status == CUBLAS_STATUS_SUCCESS ? std::min(most, kAlgorithms) : 0;
  for (int i = 0; i < *count; ++i) {
    const Algorithm algorithm{i, behind<Preference>(preference)};
    results[i] = {.workspaceSize = algorithm.needs.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
    std::memcpy(results[i].algo.data, &algorithm, sizeof(algorithm));
  }
  return status;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a_layout, const void* b_data,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c_data,
                              cublasLtMatrixLayout_t c_layout, void* d_data, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* chosen, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  if (cudaStreamQuery(nullptr) != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const Operation op = behind<Operation>(operation);
  const std::array m = {behind<Matrix>(a_layout).at(a_data), behind<Matrix>(b_layout).at(b_data),
                        behind<Matrix>(c_layout).at(c_data), behind<Matrix>(d_layout).at(d_data)};
  if (const cublasStatus_t status = check(op, m[0], m[1], m[2], m[3])) return status;

  Algorithm algorithm{};
  std::memcpy(static_cast<void*>(&algorithm), chosen->data, sizeof(algorithm));
  if (algorithm.number == 0 && refuses("favourite")) return CUBLAS_STATUS_NOT_SUPPORTED;
  for (size_t i = 0; i < m.size(); ++i) {
    require(m[i].is_on_device(), "a matmul's matrices are device memory");
    require(reinterpret_cast<uintptr_t>(m[i].data) % algorithm.needs.alignments[i] == 0,
            "a matrix is aligned as the preference promised");
  }
  const auto room = reinterpret_cast<uintptr_t>(workspace);
  require(workspace_bytes >= algorithm.needs.workspace_bytes && room % 256 == 0 &&
              is_device_memory(room, static_cast<int64_t>(workspace_bytes)),
          "a matmul's workspace is as the preference promised, and aligned to 256");

  latest_algorithm = algorithm.number;
  const auto work = [=, gain = *static_cast<const float*>(alpha), kept = *static_cast<const float*>(beta)] {
    std::memset(workspace, 0xff, 4096);
    multiply(op, gain, m[0], m[1], kept, m[2], m[3]);
  };
  enqueue(stream, work, algorithm.number == kFastestAlgorithm ? 1 : 2);
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
