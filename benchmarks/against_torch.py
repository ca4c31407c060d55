"""The timed cases of built folders, in turns with torch's kernels for the same problem.

Give the folders that `kernel-harness build --target sm90 --out DIR` wrote. It needs that GPU.
"""

import contextlib
import functools
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import torch
from direct import Direct
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right

from harness.ops.softmax import exactly
from harness.results.folder import OutputFolder
from harness.results.units import Selection

REST_SECONDS = 0.1
Launches = dict[str, Callable[[], object]]


def torchs_launches(direct: Direct) -> Launches:
    """Only those that torch has for the case."""
    launches = {}
    for name, prepare in (_gemms if direct.case.name == "gemm" else _attentions)(direct):
        with contextlib.suppress(RuntimeError, ValueError):
            (launch := prepare())()
            launches[name] = launch
    return launches


def _gemms(direct: Direct) -> Iterator[tuple[str, Callable[[], Any]]]:
    case, inputs = direct.case, direct.inputs
    a, b = inputs["a"], inputs["b"].T.contiguous().T
    if case.scaling == "none":
        yield "cuBLAS", lambda: functools.partial(torch.mm, a, b)
        return
    scales = [inputs["scale_a"], inputs["scale_b"]]
    if case.scaling == "block":
        scales = [scale.T.contiguous().T for scale in scales]
    dtype = torch.float8_e4m3fn if case.dtype_d else torch.bfloat16
    yield "_scaled_mm", lambda: functools.partial(torch._scaled_mm, a, b, *scales, out_dtype=dtype)


def _attentions(direct: Direct) -> Iterator[tuple[str, Callable[[], Any]]]:
    """torch has no pages, so it gets the same keys in one piece."""
    case, is_forward = direct.case, direct.case.name == "attention"
    if len(case.keys) > 1 or case.needs() & {"softcap", "alibi", "sinks"}:
        return
    inputs = case._plain(direct.inputs, exactly) if is_forward else direct.inputs
    q, k, v = (inputs[name].transpose(1, 2).requires_grad_(not is_forward) for name in "qkv")
    options: dict[str, Any] = {"enable_gqa": True}
    if case.causal and case.queries == case.keys:
        options["is_causal"] = True
    elif case.causal and case.queries != (1,):
        options["attn_mask"] = causal_lower_right(*case.queries, *case.keys)

    def attend(backend: SDPBackend) -> torch.Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, **options)

    def prepare(backend: SDPBackend) -> Callable[[], object]:
        if is_forward:
            return functools.partial(attend, backend)
        arguments = attend(backend), (q, k, v), inputs["dout"].transpose(1, 2)
        return functools.partial(torch.autograd.grad, *arguments, retain_graph=True)

    yield "flash", functools.partial(prepare, SDPBackend.FLASH_ATTENTION)
    yield "cuDNN", functools.partial(prepare, SDPBackend.CUDNN_ATTENTION)


def in_turns(launches: Launches, rounds: int = 12) -> dict[str, float]:
    flush = torch.empty(64 << 20, dtype=torch.int32, device="cuda")
    events = {name: [] for name in launches}
    for launch in launches.values():
        launch()
    time.sleep(REST_SECONDS)
    for _ in range(rounds):
        for name, launch in launches.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            for _ in range(8):  # To hide torch's own time on the host.
                flush.zero_()
            start.record()
            launch()
            end.record()
            events[name].append((start, end))
    torch.cuda.synchronize()
    return {name: median(a.elapsed_time(b) for a, b in each) for name, each in events.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # torch lists each backend that cannot take a case.
    for folder in map(Path, sys.argv[1:]):
        units = OutputFolder(folder, Selection()).read_manifest().get_units()
        for unit in (unit for unit in units if unit.target == "sm90"):
            print(unit.label)
            for case in unit.timed_cases():
                check = {"kernel": unit.kernel, "instance": unit.instance, "case": case.id}
                direct = Direct(folder, {"check": check})
                if not (others := torchs_launches(direct)):
                    continue
                times = in_turns({"ours": direct.launch("head")} | others)
                ratios = ", ".join(f"{times['ours'] / times[name]:.2f} x {name}" for name in others)
                tflops = case.flops / times["ours"] / 1e9
                print(f"  {case.id:64}{times['ours'] * 1e3:8.1f} us{tflops:6.0f} TFLOP/s  {ratios}")
