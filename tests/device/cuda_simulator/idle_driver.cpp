// As much of libcuda.so.1 as the real cuDNN needs to build a graph for a GPU that is not there. cuDNN compiles its
// kernels, and this pretends to load them. Nothing can be run.

#define DOES_NOTHING(function) \
  extern "C" int function() { return 0; }
#define GIVES_A_HANDLE(function)           \
  extern "C" int function(void** handle) { \
    static int anything = 0;               \
    *handle = &anything;                   \
    return 0;                              \
  }
#define IS_NOT_SUPPORTED(function) \
  extern "C" int function() { return 801; }

GIVES_A_HANDLE(cuLibraryLoadData)
GIVES_A_HANDLE(cuLibraryGetKernel)
GIVES_A_HANDLE(cuModuleLoadData)
GIVES_A_HANDLE(cuModuleGetFunction)
DOES_NOTHING(cuLibraryUnload)
DOES_NOTHING(cuModuleUnload)
DOES_NOTHING(cuKernelSetAttribute)

extern "C" int cuDeviceGetCount(int* count) { return *count = 0; }

extern "C" int cuGetErrorString(int /*error*/, const char** text) {
  *text = "the driver is a stand-in";
  return 0;
}
extern "C" int cuGetErrorName(int error, const char** text) { return cuGetErrorString(error, text); }

IS_NOT_SUPPORTED(cuCtxGetCurrent)
IS_NOT_SUPPORTED(cuCtxGetLimit)
IS_NOT_SUPPORTED(cuCtxPopCurrent)
IS_NOT_SUPPORTED(cuCtxPushCurrent)
IS_NOT_SUPPORTED(cuDeviceGet)
IS_NOT_SUPPORTED(cuDriverGetVersion)
IS_NOT_SUPPORTED(cuKernelGetAttribute)
IS_NOT_SUPPORTED(cuLaunchCooperativeKernel)
IS_NOT_SUPPORTED(cuLaunchKernel)
IS_NOT_SUPPORTED(cuLaunchKernelEx)
IS_NOT_SUPPORTED(cuLibraryLoadFromFile)
IS_NOT_SUPPORTED(cuLinkAddData)
IS_NOT_SUPPORTED(cuLinkComplete)
IS_NOT_SUPPORTED(cuLinkCreate)
IS_NOT_SUPPORTED(cuLinkDestroy)
IS_NOT_SUPPORTED(cuOccupancyMaxPotentialClusterSize)
IS_NOT_SUPPORTED(cuStreamGetCtx)
IS_NOT_SUPPORTED(cuTensorMapEncodeIm2col)
IS_NOT_SUPPORTED(cuTensorMapEncodeTiled)
