"""Seeds faults in the kernels of sources/, which run anywhere."""

from pathlib import Path

from tests.faults.fault import read_faults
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

FAULTS = read_faults("on_cpu.yaml")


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
