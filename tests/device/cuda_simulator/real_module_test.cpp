// What the real module and NVIDIA's real libraries can do without a GPU.

#include <dlfcn.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <string>

#include "device/cuda/attention_shapes.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/module/cudnn.h"
#include "support/fixtures.h"

namespace trireme::cuda {
namespace {

class RealModule : public ::testing::Test {
 private:
  test::ScopedVariable module_{"TRIREME_CUDA_MODULE", REAL_MODULE};

 protected:
  CudaLibrary library_;
};

TEST_F(RealModule, FindsEveryFunctionOfCublas) {
  const Versions versions = library_.versions();
  EXPECT_EQ(versions.cublas / 10000, versions.runtime / 1000);
  EXPECT_NE(versions.cudnn == 0, versions.why_no_cudnn.empty());
}

TEST_F(RealModule, SaysThatThereIsNoDriver) {
  if (::dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "there is one";
  EXPECT_TRUE(test::refuses([&] { make_cuda_device(library_, {}); }, {"there is no NVIDIA driver"}));
}

// An H100's sizes, which serve for a B200 too.
std::string properties(int architecture, int driver) {
  return fmt::format(R"({{"deviceVer": {}, "driverVer": {}, "deviceName": "", "cudaDeviceId": 0, "pciDeviceId": 0,
    "isTccDriver": 0, "supportCoopLaunch": 1, "multiProcessorCount": 132, "warpSize": 32, "maxCtasPerSM": 32,
    "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
    "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535], "maxSharedMemoryPerBlock": 49152,
    "maxSharedMemoryPerBlockOptin": 232448, "reservedSharedMemoryPerBlock": 1024, "oversizedSharedMemoryPerBlock": 0,
    "l2CacheSize": 52428800, "totalGlobalMem": 85899345920, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
    "memoryBusWidth": 5120, "smCountOrigin": 0}})",
                     architecture * 10, driver);
}

struct Layer {
  int architecture;
  int64_t tokens;
  int64_t heads;
  int64_t kv_heads;
  int64_t head_size;
  bool causal = true;
  int64_t window = 0;

  // With fused buffers, as a block has them.
  op::AttentionBackward op() const {
    const auto rows = [&](int64_t cols, DType dtype = DType::kBF16) {
      return Tensor{0x1000, dtype, Place::kDevice, tokens, cols, cols};
    };
    const Tensor fused = rows((heads + 2 * kv_heads) * head_size);
    const Tensor q = fused.col_range(0, heads * head_size);
    const Tensor k = fused.col_range(q.cols, kv_heads * head_size);
    const Tensor starts{0x1000, DType::kI32, Place::kDevice, 1, 17, 17};
    return {q,
            k,
            k,
            {},
            rows(q.cols),
            {rows(q.cols), rows(heads, DType::kF32), q, k, k, starts, head_size, causal, window}};
  }
};

TEST_F(RealModule, HasCudnnBuildOurGraphsWithinThePlannedWorkspace) {
  ASSERT_NE(::dlopen(IDLE_DRIVER, RTLD_NOW), nullptr);  // which is now the process's libcuda.so.1
  const auto dry_run =
      reinterpret_cast<decltype(&trireme_dry_run_attention)>(library_.symbol("trireme_dry_run_attention"));
  const Versions versions = library_.versions();
  if (dry_run == nullptr || versions.cudnn < 90800 || !why_cudnn_is_off({90, versions}).empty())
    GTEST_SKIP() << "it needs cuDNN 9.8 and its frontend";

  // Llama 3 8B at 32k tokens with Mistral's window, 70B, and BERT. Each graph takes a second or two to compile.
  for (const Layer& layer :
       {Layer{90, 32768, 32, 8, 128, true, 4096}, Layer{100, 10000, 64, 8, 128}, Layer{100, 8192, 12, 12, 64, false}}) {
    const op::AttentionBackward op = layer.op();
    ASSERT_TRUE(cudnn_takes(op, layer.architecture));
    const std::string gpu = properties(layer.architecture, versions.runtime);
    for (const CudnnCall& call : {cudnn_call(op.forward, 0), cudnn_call(op, 0)}) {
      const int64_t bytes =
          static_cast<int64_t>(call.operands.workspace) + dry_run(&call.shape, layer.architecture, gpu.c_str());
      const int64_t planned =
          cudnn_backward_bytes({DType::kBF16, layer.tokens, layer.heads, layer.kv_heads, layer.head_size});
      EXPECT_LE(bytes, call.shape.backward ? planned : kCudaWorkspaceBytes);
      EXPECT_TRUE(!call.shape.backward || layer.architecture != 90 || bytes > planned / 10 * 9)
          << "the plan wastes memory";
    }
  }
}

}  // namespace
}  // namespace trireme::cuda
