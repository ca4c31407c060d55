// Three AMD GPUs that are not there, behind HIP's own declarations. Memory is the host's, and a
// stream runs each call at once, unless it is capturing. MAJOR is the version of HIP to report.
#include <hip/hip_runtime_api.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <utility>
#include <vector>

using Clock = std::chrono::steady_clock;
static const char *kGpus[] = {"gfx90a:sramecc+:xnack-", "gfx942:sramecc+:xnack-", "gfx942"};
static std::vector<const char *> *captured;
static hipError_t last_error;

static std::vector<int> visible() {
  const char *chosen = getenv("HIP_VISIBLE_DEVICES");
  std::istringstream text(chosen ? chosen : "0,1,2");
  std::vector<int> found;
  for (int number; text >> number; text.ignore()) found.push_back(number);
  return found;
}

#define OK(...) { __VA_ARGS__; return hipSuccess; }
#define GRAPH(handle) (*reinterpret_cast<std::vector<const char *> *>(handle))
extern "C" {
void launch_kernel(const char *name) { if (captured) captured->push_back(name); }

hipError_t hipInit(unsigned) { return visible().empty() ? hipErrorNoDevice : hipSuccess; }
const char *hipGetErrorString(hipError_t error) {
  return error == hipErrorInvalidValue ? "invalid argument" : "no ROCm-capable device is detected";
}
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipRuntimeGetVersion(int *version) OK(*version = MAJOR * 10000000 + 342134)
hipError_t hipGetDeviceCount(int *count) { return *count = visible().size(), hipInit(0); }
hipError_t hipGetDeviceProperties(hipDeviceProp_t *p, int device)
    OK(sprintf(p->name, "Instinct %d", visible()[device]), strcpy(p->gcnArchName, kGpus[visible()[device]]))
hipError_t hipDeviceGetPCIBusId(char *id, int, int device) OK(sprintf(id, "0000:0%d:00.0", visible()[device]))
hipError_t hipDeviceSynchronize() OK()
hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned) OK(*stream = hipStream_t(8))
hipError_t hipLaunchHostFunc(hipStream_t, hipHostFn_t function, void *data) OK(function(data))

hipError_t hipMemGetInfo(size_t *free, size_t *total) OK(*free = 12ul << 30, *total = 16ul << 30)
hipError_t hipMalloc(void **memory, size_t bytes) { return (*memory = malloc(bytes)) ? hipSuccess : last_error = hipErrorOutOfMemory; }
hipError_t hipFree(void *memory) OK(free(memory))
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes, hipStream_t) OK(memcpy(to, from, bytes))
hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t words, hipStream_t) OK(memset(to, value, 4 * words))
hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *handle, void *memory) {
  const char *legacy = getenv("HSA_ENABLE_IPC_MODE_LEGACY");
  memcpy(handle->reserved + 56, &memory, 8);
  return legacy && *legacy == '1' ? last_error = hipErrorInvalidValue : hipSuccess;
}
hipError_t hipIpcOpenMemHandle(void **memory, hipIpcMemHandle_t handle, unsigned flags) {
  memcpy(memory, handle.reserved + 56, 8);
  return flags == hipIpcMemLazyEnablePeerAccess ? hipSuccess : hipErrorInvalidValue;
}
hipError_t hipIpcCloseMemHandle(void *) OK()

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned) OK(*event = hipEvent_t(new Clock::time_point))
hipError_t hipEventRecord(hipEvent_t event, hipStream_t) OK(*(Clock::time_point *)event = Clock::now())
hipError_t hipEventElapsedTime(float *ms, hipEvent_t a, hipEvent_t b)
    OK(*ms = std::chrono::duration<float, std::milli>(*(Clock::time_point *)b - *(Clock::time_point *)a).count())

hipError_t hipStreamBeginCapture(hipStream_t, hipStreamCaptureMode) OK(captured = new std::vector<const char *>{nullptr})
hipError_t hipStreamEndCapture(hipStream_t, hipGraph_t *graph) OK(*graph = hipGraph_t(captured), captured = nullptr)
hipError_t hipGraphDestroy(hipGraph_t graph) OK(delete &GRAPH(graph))
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *made, hipGraph_t graph, unsigned long long)
    OK(*made = hipGraphExec_t(new std::vector<const char *>(GRAPH(graph))))
hipError_t hipGraphLaunch(hipGraphExec_t made, hipStream_t) OK(printf("replayed %s\n", GRAPH(made)[1]), fflush(stdout))
hipError_t hipGraphExecDestroy(hipGraphExec_t made) OK(delete &GRAPH(made))
hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t *nodes, size_t *count)
    OK(*count = GRAPH(graph).size(); if (nodes) memcpy(nodes, GRAPH(graph).data(), 8 * *count))
hipError_t hipGraphNodeGetType(hipGraphNode_t node, hipGraphNodeType *type)
    OK(*type = node ? hipGraphNodeTypeKernel : hipGraphNodeTypeMemset)
hipError_t hipGraphKernelNodeGetParams(hipGraphNode_t node, hipKernelNodeParams *parameters) OK(parameters->func = node)
const char *hipKernelNameRefByPtr(const void *function, hipStream_t) { return (const char *)function; }
hipError_t hipGraphMemsetNodeGetParams(hipGraphNode_t, hipMemsetParams *) OK()

// What a compiled kernel calls.
void **__hipRegisterFatBinary(const void *) { return nullptr; }
void __hipUnregisterFatBinary(void **) {}
void __hipRegisterFunction() {}
void __hipRegisterVar() {}
hipError_t __hipPushCallConfiguration(dim3, dim3, size_t, hipStream_t) OK()
hipError_t __hipPopCallConfiguration(dim3 *, dim3 *, size_t *, hipStream_t *) OK()
hipError_t hipLaunchKernel(const void *, dim3, dim3, void **, size_t, hipStream_t)
    OK(printf("launched on HIP %d\n", MAJOR), fflush(stdout))
}
