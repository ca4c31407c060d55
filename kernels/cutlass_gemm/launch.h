#pragma once

#include <kernel_harness.h>

#include <cutlass/cutlass.h>

// Runs a CUTLASS device-level GEMM that needs no workspace.
template <typename Gemm>
kh_status launch(const typename Gemm::Arguments &arguments, kh_context *context) {
  cutlass::Status status = Gemm::can_implement(arguments);
  if (status != cutlass::Status::kSuccess)
    return kh_explain(context, KH_REFUSED, cutlass::cutlassGetStatusString(status));
  if (Gemm::get_workspace_size(arguments) != 0)
    return kh_explain(context, KH_FAILED, "the GEMM asks for a workspace, and was given none");

  status = Gemm{}(arguments, nullptr, static_cast<cudaStream_t>(context->stream));
  if (status != cutlass::Status::kSuccess)
    return kh_explain(context, KH_FAILED, cutlass::cutlassGetStatusString(status));
  return KH_OK;
}
