// Calls a function that the CuTe DSL has exported, through the C ABI of TVM FFI. The few functions
// of TVM FFI's runtime that such code calls are defined here, so the library needs no package.
#pragma once

#include <initializer_list>
#include <string>

#include "launch.h"

namespace kh::ffi {

enum TypeIndex : int32_t { kNone = 0, kInt = 1, kBool = 2, kFloat = 3, kTensor = 7, kArray = 71 };

struct Any {  // TVMFFIAny
  TypeIndex type = kNone;
  int32_t padding = 0;
  union {
    int64_t integer = 0;
    double real;
    const void *pointer;
  };

  Any() {}
  explicit Any(bool value) : type(kBool), integer(value) {}
  explicit Any(int64_t value) : type(kInt), integer(value) {}
  explicit Any(double value) : type(kFloat), real(value) {}
  Any(TypeIndex type, const void *pointer) : type(type), pointer(pointer) {}
};

// A Tensor or an Array is a temporary of the call's expression, and so are its lists.
struct Tensor {  // DLTensor
  void *data;
  int32_t device_type = 2 /* kDLCUDA */, device = 0, rank;
  uint8_t code, bits;
  uint16_t lanes;
  const int64_t *shape, *strides;
  uint64_t byte_offset = 0;

  Tensor(int64_t address, int dtype, std::initializer_list<int64_t> shape,
         std::initializer_list<int64_t> strides)
      : data((void *)address), rank(shape.size()), shape(shape.begin()), strides(strides.begin()) {
    // DLPack's code, bits and lanes for each kh_dtype.
    static const uint8_t types[][3] = {{2, 32, 1}, {2, 16, 1}, {4, 16, 1}, {2, 32, 1}, {10, 8, 1},
                                       {12, 8, 1}, {0, 32, 1}, {0, 64, 1}, {0, 8, 1},  {1, 8, 1},
                                       {6, 8, 1},  {17, 4, 2}, {14, 8, 1}};
    code = types[dtype][0], bits = types[dtype][1], lanes = types[dtype][2];
    cudaGetDevice(&device);
  }
  operator Any() const { return {kTensor, this}; }
};

struct Array {  // A TVMFFIObject, and then its items.
  uint64_t references = 1;
  TypeIndex type = kArray;
  uint32_t padding = 0;
  void *deleter = nullptr;
  const Any *items;
  int64_t size;

  Array(std::initializer_list<Any> items) : items(items.begin()), size(items.size()) {}
  operator Any() const { return {kArray, this}; }
};

using Function = int(void *self, const Any *arguments, int32_t count, Any *result);

inline thread_local kh_context *current;

inline kh_status call(kh_context *context, Function *function,
                      std::initializer_list<Any> arguments) {
  current = context;
  Any result;
  return function(nullptr, arguments.begin(), arguments.size(), &result) ? KH_FAILED : KH_OK;
}

}  // namespace kh::ffi

extern "C" {

void *TVMFFIEnvGetStream(int32_t, int32_t) { return kh::ffi::current->stream; }

void TVMFFIErrorSetRaisedFromCStrParts(const char *, const char *const *parts, int32_t count) {
  std::string message;
  for (int32_t i = 0; i < count; ++i) message += parts[i] ? parts[i] : "";
  if (kh::ffi::current) kh_explain(kh::ffi::current, KH_FAILED, message.c_str());
}

void TVMFFIErrorSetRaisedFromCStr(const char *kind, const char *message) {
  TVMFFIErrorSetRaisedFromCStrParts(kind, &message, 1);
}

// Before release 4.9, only the DSL's large shared library defines this function.
__attribute__((weak)) void CuteDSLRT_TVMFFISetRaisedCudaError(void *, int32_t error) {
  TVMFFIErrorSetRaisedFromCStr("", cudaGetErrorString(cudaError_t(error)));
}
}
