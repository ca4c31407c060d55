"""Seeds faults in the kernels of sources/, which run anywhere."""

import re
from pathlib import Path

from tests.faults.fault import read_faults
from tests.support.repositories import GitFolder, write

SOURCES = Path(__file__).with_name("sources")

_GEMM = "op: gemm\nsources: gemm.cpp\nbitwise: d\ntakes: {%s}\n"
_ATTENTION = "op: %s\nsources: attention.cpp\ntakes: {%s, features: [gqa, varlen, empty, %s]}\n"
_SERVING = "op: attention\nsources: serving.cpp\ntakes: {dtype: bf16, head_dim: 16, %s}\n"
_SCALED = "op: gemm\nsources: scaled_gemm.cpp\ntakes: {%s}\n"
SUBJECTS = {
    "gemm": _GEMM % "dtype: fp32, features: [alpha_beta, batch, split_k, strides]",
    "bf16": _GEMM % "dtype: bf16",
    "tf32": _GEMM % "dtype: tf32",
    "fp8": _GEMM % "dtype: e4m3, dtype_b: [e4m3, e5m2], features: [batch, strides]",
    "grouped": _GEMM % "dtype: bf16, grouped: true, features: [empty]",
    "forward": _ATTENTION % ("attention", "dtype: bf16, head_dim: 16, causal: true", "strides"),
    "backward": _ATTENTION % ("attention_backward", "dtype: bf16, head_dim: 64", "strides"),
    "exact": _ATTENTION % ("attention_backward", "dtype: fp32, head_dim: 16", "deterministic"),
    "paged": _SERVING % "page_size: [16, 48], features: [gqa]",
    "fp8_cache": _SERVING % "dtype_kv: e4m3, features: [gqa]",
    "narrow_v": _SERVING % "head_dim_v: 8",
    **{
        feature: _SERVING % f"causal: true, features: [gqa, empty, {feature}]"
        for feature in ("split_kv", "softcap", "alibi", "sinks")
    },
    **{
        f"by_{name}": _SCALED % f"dtype: e4m3, scaling: {name}"
        for name in ("tensor", "row", "block")
    },
    "mxfp8": _SCALED % "dtype: e4m3, scaling: mx",
    "mxfp4": _SCALED % "dtype: e2m1, scaling: mx",
    "nvfp4": _SCALED % "dtype: e2m1, scaling: nv",
    "fp8_output": _SCALED % "dtype: e4m3, dtype_d: e4m3, scaling: tensor",
}

FAULTS = read_faults("on_cpu.yaml")


def write_kernel(root, name, description, fault=None):
    """A kernel with a fault has sources of its own. The others share theirs, and so one compile."""
    folder, source = root / "kernels" / name, _source(description)
    sources = {each.name: each.read_text() for each in SOURCES.iterdir()}
    if fault:
        seeded = fault.file or source
        write(folder, sources | {seeded: fault.edit(sources[seeded])})
    else:
        write(folder.with_name("sound"), sources)
        description = description.replace(source, f"../sound/{source}") + "paths: ../sound\n"
    # Like a Python extension, it may leave symbols for the loader to find.
    write(folder, {"kernel.yaml": f"{description}targets: cpu\nlink_flags: -Wl,-z,undefs\n"})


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
    return re.search(r"\w+\.cpp", description)[0]
