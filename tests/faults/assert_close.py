"""The usual check, to compare with: `python -m tests.faults.assert_close FOLDER KERNEL SIDE`.

It runs a built library once on each of three square shapes, with normal inputs and zeroed, packed
buffers, and exits 0 if torch.testing.assert_close finds nothing.
"""

import sys
from pathlib import Path

import torch

from harness.ops import OPS
from harness.ops.softmax import exactly
from harness.ops.takes import complete
from harness.results.folder import OutputFolder
from harness.results.units import Selection
from harness.runtime.inputs import make_inputs, torch_dtype
from harness.runtime.layout import lay_out
from harness.runtime.library import SharedLibrary

# As tight as round numbers can be while the sound kernels pass. rtol and atol alike.
TOLERANCE = {"fp32": 1e-4, "tf32": 1e-1, "fp16": 1e-2, "bf16": 2e-2, "e4m3": 2e-2, "e2m1": 2e-2}
FP8_OUTPUT_TOLERANCE = 0.15
# Whoever writes such a feature switches it on in the test.
FEATURES = {
    "split_kv": {"splits": 2},
    "softcap": {"softcap": 30.0},
    "alibi": {"alibi": True},
    "sinks": {"sinks": True},
}


def squares(unit):
    for side in (128, 512, 1024) if unit.hardware.needs_gpu else (32, 64, 128):
        rows = (side, side) if unit.takes.get("grouped") else (side,)
        sizes = {"m": rows, "n": side, "k": side}
        if unit.op != "gemm":
            sizes = {"batch": 2, "heads": 2, "queries": rows, "keys": rows}
        for name in FEATURES.keys() & set(unit.takes.get("features", ())):
            sizes |= FEATURES[name]
        yield from complete(OPS[unit.op], unit.takes, sizes)


def check(library, case, device):
    layout, inputs = lay_out(case), make_inputs(case, device)
    size = library.workspace_bytes(layout.arguments)
    memory = torch.zeros(layout.end + size + 4096, dtype=torch.uint8, device=device)

    def view(name):
        buffer = layout.buffers[name]
        span = memory[buffer.start : buffer.end].view(torch_dtype(buffer.dtype))
        return span.as_strided(buffer.shape, buffer.strides)

    for name, values in inputs.items():
        view(name).copy_(values)
    workspace = layout.end, layout.end + size
    library.bind(layout.arguments, workspace, memory.data_ptr().__add__, stream=0)()
    expected = case.reference({name: t.double() for name, t in inputs.items()}, exactly)
    for name in set(case.outputs) - {"lse"}:
        limit = FP8_OUTPUT_TOLERANCE if view(name).element_size() == 1 else TOLERANCE[case.dtype]
        torch.testing.assert_close(view(name).double(), expected[name], rtol=limit, atol=limit)


if __name__ == "__main__":
    folder, kernel, side = sys.argv[1:]
    units = OutputFolder(Path(folder), Selection()).read_manifest().get_units()
    [unit] = [unit for unit in units if unit.kernel == kernel]
    library = SharedLibrary(str(Path(folder, unit.library_path(side))), unit.op)
    for case in squares(unit):
        check(library, case, torch.device("cuda" if unit.hardware.needs_gpu else "cpu"))
