#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

bool launch(int m, int n, int k, const void *x, const void *weight, void *y, cudaStream_t stream);

void linear(const at::Tensor &x, const at::Tensor &weight, const at::Tensor &y) {
  const int m = x.size(0), n = weight.size(0), k = x.size(1);
  TORCH_CHECK_NOT_IMPLEMENTED(n % 8 == 0 && k % 8 == 0, "n and k must be multiples of 8");
  TORCH_CHECK(launch(m, n, k, x.data_ptr<at::Half>(), weight.data_ptr<at::Half>(),
                     y.data_ptr<at::Half>(), c10::cuda::getCurrentCUDAStream()),
              "CUTLASS could not launch");
}

TORCH_LIBRARY(fastmm, library) {
  library.def("linear(Tensor x, Tensor weight, Tensor(a!) y) -> ()", linear);
}
