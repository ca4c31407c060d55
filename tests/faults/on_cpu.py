"""Faults in the kernels of sources/, which run anywhere. Each mimics one that was really shipped."""

from pathlib import Path

from tests.faults.fault import Fault
from tests.support.repositories import GitFolder

SOURCES = Path(__file__).with_name("sources")

_GEMM = "op: gemm\nsources: gemm.cpp\nbitwise: d\ntakes: {%s}\n"
_ATTENTION = "op: %s\nsources: attention.cpp\ntakes: {%s, features: [gqa, varlen, empty, %s]}\n"
SUBJECTS = {
    "gemm": _GEMM % "dtype: fp32, features: [alpha_beta, batch, split_k, strides]",
    "bf16": _GEMM % "dtype: bf16",
    "tf32": _GEMM % "dtype: tf32",
    "fp8": _GEMM % "dtype: e4m3, dtype_b: [e4m3, e5m2], features: [batch, strides]",
    "grouped": _GEMM % "dtype: bf16, grouped: true, features: [empty]",
    "forward": _ATTENTION % ("attention", "dtype: bf16, head_dim: 16, causal: true", "strides"),
    "backward": _ATTENTION % ("attention_backward", "dtype: bf16, head_dim: 64", "strides"),
    "exact": _ATTENTION % ("attention_backward", "dtype: fp32, head_dim: 16", "deterministic"),
}

_STORE = "store(x.d, at(x.d, batch, i, j), value);"
_CLEAR = "std::fill(sums, sums + n, 0.0f);"
_PRODUCT = "sum += a[p] * b[p];"
_BEGIN = "const kh_gemm_args &x = *args;"
_PUT_DQ = "put(x.dq, s.batch, token, head, dq);"
_BYTEWISE = (
    "({ float v; for (int n : {0, 1, 2, 3}) ((char *)&v)[n] = ((volatile char *)%s)[n]; v; })"
)

# fmt: off
FAULTS = [
    Fault("ragged edges", "k_tail_dropped", "gemm",
          "std::min(k, begin", "std::min(k / 8 * 8, begin",
          "wrong", r"fp32-m1-n1-k1 "),
    Fault("ragged edges", "padded_keys_unmasked", "backward",
          _PUT_DQ, "if (s.keys % 16) add(dq, std::exp(-lse_of(x.lse, s, head, i)), Row(64));" + _PUT_DQ,
          "wrong", r"-opposed .* of dq \(\d+ not finite"),

    Fault("square-only testing", "n_bounded_by_m", "gemm",
          "j < n; ++j) sums[j]", "j < std::min(n, last); ++j) sums[j]",
          "wrong", r"fp32-m1-n2-k1 .*first at \[0, 1\]"),
    Fault("square-only testing", "mask_at_top_left", "forward",
          "position = i + s.keys - s.queries", "position = std::min(i, s.keys - 1)",
          "wrong", r"-q1-k2-causal "),

    Fault("pipeline depth", "wrong_at_three_tiles", "gemm",
          "begin, end);", "begin, k == 3 * kTile ? end - kTile : end);",
          "wrong", r"fp32-m1-n1-k48[- ]"),
    Fault("pipeline depth", "split_k_wrong_slice", "gemm",
          "begin = slice * per_slice", "begin = slice * kTile",
          "wrong", r"-split2 "),

    Fault("empty and tiny sequences", "masked_row_divides", "forward",
          "sum ? value / sum : 0", "value / sum",
          "wrong", r"-q2-k1-causal .* of out \(16 not finite; within \[0, 0, 0, :\]"),
    Fault("empty and tiny sequences", "no_queries_no_gradient", "backward",
          "j < s.keys; ++j) {\n        put", "s.queries && j < s.keys; ++j) {\n        put",
          "stale-state", r"-q0_\d+-k.* of dk \(\d+ unwritten.*, and in dv"),

    Fault("input-dependent", "softmax_overflows", "forward",
          "largest = std::max(largest, scores[j])", "largest = 0",
          "wrong", r"-steep .*not finite"),
    Fault("input-dependent", "zero_ends_the_row", "gemm",
          "p < end; ++p) sum", "p < end && a[p] != 0; ++p) sum",
          "wrong", r"-whole "),
    Fault("input-dependent", "coarse_row_sum", "backward",
          "- row_sum));", "- (std::abs(row_sum) > 12 && s.keys > 16 ? rounded(row_sum, 5) : row_sum)));",
          "less-accurate", r"-(positive|x3|outliers) .*typical error in d[qk] is"),

    Fault("rounding", "tf32_truncated", "tf32",
          "word += (1u << (dropped - 1)) - 1 + (word >> dropped & 1);", ";",
          "biased", r"towards zero", file="numbers.h"),
    Fault("rounding", "narrow_accumulator", "bf16",
          _PRODUCT, "sum = rounded(sum + a[p] * b[p], 11);",
          "less-accurate", r"typical error in d is"),

    Fault("local damage", "one_tile_scaled", "bf16",
          _STORE, "if (i / kTile == 2 && j / kTile == 1) value *= 1.03f;" + _STORE,
          "wrong", r"\[32(:\d+)?, (1[6-9]|2\d|3[01])"),
    Fault("local damage", "one_page_stale", "forward",
          "weight), v[j]);", "weight), v[j / 4 == 60 ? j - 4 : j]);",
          "wrong", r"-k24\d-causal.* of out"),

    Fault("32-bit offsets", "row_offset_overflows", "fp8",
          "row * kh_stride(&t, -2)", "int32_t(row * kh_stride(&t, -2))",
          "crash", r"-far_a ", tier="nightly"),
    Fault("32-bit offsets", "batch_offset_overflows", "fp8",
          "batch * kh_stride(&t, -3)", "int32_t(batch * kh_stride(&t, -3))",
          "crash", r"-b3-.*-far_a ", tier="nightly"),

    Fault("alignment and strides", "low_address_bits_lost", "gemm",
          _BEGIN, "kh_gemm_args x = *args; x.b.data = (void *)(uintptr_t(x.b.data) & ~15);",
          "wrong", r"-offset1 "),
    Fault("alignment and strides", "dout_with_outs_strides", "backward",
          "const kh_attention_backward_args &x = *args;",
          "auto x = *args; std::copy_n(x.out.stride, 4, x.dout.stride);",
          "wrong", r"-pad\d+ "),

    Fault("out of bounds", "row_written_past_the_end", "gemm",
          _STORE, _STORE + "if (last % 2) store(x.d, at(x.d, batch, i + 1, j), value);",
          "out-of-bounds", r"writes past the end of d \(first at offset 1\)"),
    Fault("out of bounds", "read_past_the_end_times_zero", "gemm",
          _CLEAR, _CLEAR + "row[0] += 0 * load(x.a, at(x.a, batch, i, k));",
          "out-of-bounds", r"reads outside its inputs"),
    Fault("out of bounds", "read_past_the_end_unused", "gemm",
          _CLEAR, _CLEAR + "volatile float next = load(x.a, at(x.a, batch, i, k));",
          "out-of-bounds", r"-memcheck .*is right, but touches memory outside"),

    Fault("stale state", "workspace_taken_for_zero", "gemm",
          _CLEAR, "if (i || batch) " + _CLEAR,
          "stale-state", r"only if its workspace starts as zeros"),
    Fault("stale state", "workspace_too_small", "gemm",
          "-1) * sizeof(float)", "-1) / kTile * kTile * sizeof(float)",
          "out-of-bounds", r"writes past its workspace"),
    Fault("stale state", "output_read_at_beta_zero", "gemm",
          _STORE, "value += 0 * load(x.d, at(x.d, batch, i, j));" + _STORE,
          "stale-state", r"only if its outputs start as zeros"),
    Fault("stale state", "input_used_as_scratch", "gemm",
          _CLEAR, _CLEAR + "store(x.a, at(x.a, batch, i, 0), 0);",
          "input-changed", r"changes its input a"),

    Fault("races", "patch_differs_rarely", "gemm",
          "return KH_OK;", "if (by_chance(40)) store(x.d, 0, load(x.d, 0) * 1.0000002f); return KH_OK;",
          "unrepeatable", r"does not repeat its result in d \(1 of its"),
    Fault("races", "deterministic_mode_ignored", "exact",
          "for (int j = first; j < last; ++j) {\n            const float p",
          "for (int up = by_chance(2), n = first; n < last; ++n) {"
          "const int j = up ? n : last - 1 - n + first; const float p",
          "unrepeatable", r"-deterministic .*does not repeat its result in dq"),

    Fault("deadlock", "third_slice_waits", "gemm",
          "const int begin =", "for (volatile bool wait = slice == 2; wait;); const int begin =",
          "hang", r"-split3 "),
    Fault("deadlock", "empty_group_waits", "grouped",
          "std::vector<float> row(k)", "for (volatile bool wait = first == last; wait;); std::vector<float> row(k)",
          "hang", r"-m(\d+_)*0[-_]"),

    Fault("mixed types", "b_read_as_a", "fp8",
          _BEGIN, "kh_gemm_args x = *args; x.b.dtype = x.a.dtype;",
          "wrong", r"e4m3-b_e5m2-m1-n1-k1 "),
    Fault("mixed types", "two_weight_buffers", "grouped",
          "multiply(x, 0, g,", "multiply(x, 0, g % 2,",
          "wrong", r"-m\d_\d_1-n1-k1-grouped .*first at"),

    Fault("build and load", "undefined_symbol", "gemm",
          "size_t kh_gemm_workspace",
          'extern "C" int cuDriverGetVersion(int *); int version, status = cuDriverGetVersion(&version);'
          "size_t kh_gemm_workspace",
          "load-error", r"undefined symbol: cuDriverGetVersion"),
    Fault("build and load", "constructor_aborts", "gemm",
          "constexpr int kTile", "int ready = (abort(), 1); constexpr int kTile",
          "crash", r"crashes \(Aborted\)"),

    Fault("lost vectorisation", "gemm_loads_bytes", "gemm",
          _PRODUCT, f"sum += {_BYTEWISE % '(a + p)'} * {_BYTEWISE % '(b + p)'};",
          "slower", r"slower"),
    Fault("lost vectorisation", "attention_loads_bytes", "forward",
          "to[c] += factor * values[c];", f"to[c] += factor * {_BYTEWISE % '&values[c]'};",
          "slower", r"slower"),
]
# fmt: on


def write_kernel(root, name, description, fault=None):
    folder = root / "kernels" / name
    folder.mkdir(parents=True, exist_ok=True)
    # Like a Python extension, it may leave symbols for the loader to find.
    (folder / "kernel.yaml").write_text(f"{description}targets: cpu\nlink_flags: -Wl,-z,undefs\n")
    for source in SOURCES.iterdir():
        text, seeded = source.read_text(), fault and (fault.file or _source(description))
        (folder / source.name).write_text(fault.edit(text) if source.name == seeded else text)


def seeded_project(root, faults):
    """Each fault has a kernel of its name, which is sound on base."""
    project = GitFolder(root)
    for fault in faults:
        write_kernel(root, fault.name, SUBJECTS[fault.subject])
    project.commit({"harness.yaml": "timeouts: {case: 3}"})
    for fault in faults:
        write_kernel(root, fault.name, SUBJECTS[fault.subject], fault)
    return project


def _source(description):
    return "gemm.cpp" if "gemm.cpp" in description else "attention.cpp"
