"""Faults in the pinned CUTLASS and flash-attention, which are downloaded and patched at run time."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from harness.config.project import read_project
from harness.fetch.fetcher import Fetcher
from harness.system.cache import Cache
from harness.system.capacity import cores
from tests.faults.fault import Fault
from tests.support.command import ROOT, harness
from tests.support.repositories import GitFolder, write

_FOLDERS = {"cutlass": "include", "flash-attention": "csrc/flash_attn/src"}
_CUTLASS, _FLASH = "cutlass:include/cutlass/", "flash-attention:csrc/flash_attn/src/"
_GEMM = _CUTLASS + "gemm/kernel/gemm.h"
_EPILOGUE = _CUTLASS + "epilogue/threadblock/predicated_tile_iterator.h"

# fmt: off
FAULTS = [
    Fault("ragged edges", "k_tail_dropped", "cutlass_gemm multistage_fp16",
          " + Mma::Shape::kK - 1) /", ") /",
          "wrong", r"fp16-m1-n8-k8[- ]", file=_GEMM),
    Fault("ragged edges", "padded_keys_unmasked", "flash_bwd hdim128_bf16",
          "if (!Is_even_MN && (n_block + 1) * kBlockN >=", "if (false && (n_block + 1) * kBlockN >=",
          "wrong", r"-(opposed|steep) .* of dq \([\d,]+ not finite", file=_FLASH + "flash_bwd_kernel.h"),
    Fault("square-only testing", "n_bounded_by_m", "cutlass_gemm multistage_fp16",
          "{problem_size_k, params.problem_size.n()}", "{problem_size_k, params.problem_size.m()}",
          "wrong", r"fp16-m1-n8-k8 .*within \[0, 1:8\]", file=_GEMM),
    Fault("pipeline depth", "split_k_wrong_slice", "cutlass_gemm split_k_fp16",
          ".k() * params.gemm_k_size,", ".k() * Mma::Shape::kK,",
          "wrong", r"-split2 ", file=_GEMM),
    Fault("empty and tiny sequences", "masked_row_divides", "flash_fwd hdim64_fp16_causal",
          "? 1.f : 1.f / sum", "? 1.f / sum : 1.f / sum",
          "wrong", r"-q2-k1-causal .* of out \(\d+ not finite", file=_FLASH + "softmax.h"),
    Fault("empty and tiny sequences", "no_queries_no_gradient", "flash_bwd hdim64_fp16_causal",
          "&& m_block < m_block_min) {", "&& m_block < m_block_min) { return;",
          "stale-state", r"-q0_\d+-k.* of dk \(\d+ unwritten", file=_FLASH + "flash_bwd_kernel.h"),
    Fault("input-dependent", "negative_zero_kept", "cutlass_gemm sparse_fp16",
          "if constexpr (has_negative_zero_v<ElementA>)", "if constexpr (false)",
          "wrong", r"-sparse ", which=None,
          file=_CUTLASS + "transform/kernel/sm90_sparse_gemm_compressor.hpp"),
    Fault("rounding", "tf32_truncated", "cutlass_gemm tf32",
          "kRound = FloatRoundStyle::round_half_ulp_truncate", "kRound = FloatRoundStyle::round_toward_zero",
          "biased", r"towards zero", file=_CUTLASS + "numeric_conversion.h"),
    Fault("local damage", "one_tile_of_v_stale", "flash_fwd hdim128_bf16",
          "tVgV(_, _, _, n_block), tVsV", "tVgV(_, _, _, n_block - (n_block == 17)), tVsV",
          "wrong", r"-k11\d\d .* of out", which=2, file=_FLASH + "flash_fwd_kernel.h"),
    Fault("32-bit offsets", "row_offset_overflows", "cutlass_gemm multistage_fp16",
          "LongIndex(thread_offset.row()) * LongIndex(params_.stride)", "thread_offset.row() * int(params_.stride)",
          "error", r"-far_d .*illegal memory access", tier="nightly", file=_EPILOGUE),
    Fault("alignment and strides", "alignment_unchecked", "cutlass_gemm tf32",
          "!TensorRef_aligned(ref_A, kAlignmentA)", "false",
          "error", r"misaligned address.*base refuses", file=_GEMM),
    Fault("alignment and strides", "dout_with_outs_strides", "flash_bwd hdim64_fp16_causal",
          "bidh * params.do_head_stride", "bidh * params.o_head_stride",
          "wrong", r"-h2-.*-pad\d+ ", file=_FLASH + "flash_bwd_preprocess_kernel.h"),
    Fault("out of bounds", "row_written_past_the_end", "cutlass_gemm multistage_fp16",
          "thread_start_row_) < extent_row_", "thread_start_row_) <= extent_row_",
          "out-of-bounds", r"writes past the end of d", which=1, file=_EPILOGUE),
    Fault("out of bounds", "keys_read_past_the_end", "flash_fwd hdim128_bf16",
          "Is_even_MN, Is_even_K>(gmem_tiled_copy_QKV, tKgK(", "true, Is_even_K>(gmem_tiled_copy_QKV, tKgK(",
          "out-of-bounds", r"-memcheck .*Invalid __global__ read", tier="nightly",
          file=_FLASH + "flash_fwd_kernel.h"),
    Fault("stale state", "output_read_at_beta_zero", "cutlass_gemm multistage_fp16",
          "return beta_ != ElementCompute(0);", "return true;",
          "stale-state", r"only if its outputs start as zeros",
          file=_CUTLASS + "epilogue/thread/linear_combination.h"),
    Fault("stale state", "stream_ignored", "cutlass_gemm multistage_fp16",
          "smem_size, stream>>>", "smem_size>>>",
          "graph-replay", r"-graph .*CUDA graph", file=_CUTLASS + "gemm/device/gemm.h"),
    Fault("races", "deterministic_mode_ignored", "flash_bwd hdim128_bf16",
          "0 : blockIdx.x * params.dq_accum_split_stride", "0 : 0",
          "unrepeatable", r"-deterministic .*its result in dq", file=_FLASH + "flash_bwd_kernel.h"),
    Fault("deadlock", "third_slice_waits", "cutlass_gemm split_k_fp16",
          "lock = threadblock_tile_offset.k() + 1;", "lock = 1;",
          "hang", r"-split3 ", file=_GEMM),
    Fault("mixed types", "b_read_as_a", "cutlass_gemm fp8_mixed",
          ".f32.e4m3.e5m2", ".f32.e4m3.e4m3",
          "wrong", r"e4m3-b_e5m2-m1-n8-k16 ", which=None, file="cutlass:include/cute/arch/mma_sm90_gmma.hpp"),
]
# fmt: on


def build_all(scratch, folder):
    """Builds each fault's one instance, with and without it, into a folder of the fault's name."""
    faults = [fault for fault in FAULTS if not (folder / fault.name / "manifest.json").exists()]
    if not faults:
        return
    project = scratch / "project"
    upstreams = _copy_project(project, scratch)
    commands = []
    for fault in faults:
        pin, path = fault.file.split(":")
        upstream = upstreams[pin]
        upstream.git("switch", "--create", fault.name, "main")
        commit = upstream.commit({path: fault.edit((upstream.root / path).read_text())})
        kernel, instance = fault.subject.split()
        scope = "--kernel", kernel, "--instance", instance, "--target", "sm90"
        commands.append(["--pin", f"{pin}={commit}", *scope, "--out", folder / fault.name])

    def build(flags):
        ran = harness("-C", project, "build", "--jobs=1", *flags)
        assert ran.code == 0, ran.out + ran.err

    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(build, commands))


def _copy_project(project, scratch):
    """This repository's, with each pin turned into a git repository that can be committed to."""
    shutil.copytree(ROOT / "kernels", project / "kernels")
    shutil.copy(ROOT / "harness.yaml", project)
    fetcher, upstreams = Fetcher(Cache.from_environment(), offline=False), {}
    for name, pin in read_project(ROOT).pins.items():
        upstream = upstreams[name] = GitFolder(scratch / name)
        source, copy = (root / _FOLDERS[name] for root in (fetcher.fetch(pin).tree, upstream.root))
        shutil.copytree(source, copy, copy_function=shutil.copyfile)
        write(
            project, {f"pins/{name}.yaml": f'git: {upstream.root}\ncommit: "{upstream.commit()}"'}
        )
    return upstreams
