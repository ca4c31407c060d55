"""Python packs a kernel's arguments just as kernel_harness.h lays them out.

g++ says where each field of the header lies. A stand-in library keeps the bytes that it is called
with. Each field, read from those bytes, must have the value that the op gives under that name.
"""

import ctypes
import re
import struct
import subprocess
from typing import NamedTuple

import pytest

from harness.ops import OPS
from harness.ops.dtypes import FORMATS
from harness.platforms.base import KernelError
from harness.runtime.layout import lay_out
from harness.runtime.library import SharedLibrary, _Context, _pack, _Tensor
from harness.runtime.protocol import Buffer
from tests.support.command import ROOT

[HEADER] = (ROOT / "harness").rglob("kernel_harness.h")
SOURCE = re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.DOTALL)

ATTENTION = {"dtype": "bf16", "head_dim": 8, "batch": 1, "heads": 2, "gqa": 3, "scale": 0.25}
SEQUENCES = {"varlen": True, "queries": (5, 9), "keys": (11, 13)}
MASK = {"causal": True, "window": True, "left": 7}
GEMM = {"dtype": "fp16", "m": (3, 4), "n": 5, "k": 6, "grouped": True, "epilogue": "bias_relu"}
# For each op, a case with every tensor and with numbers that differ, and one with few tensors.
CASES = {
    "gemm": [
        GEMM | {"alpha": 0.5, "beta": -2.0, "split_k": 3},
        {"dtype": "e4m3", "m": (3,), "n": 5, "k": 6, "batch": 2, "layout": "crc", "pad": 1},
        {"dtype": "e2m1", "dtype_d": "e4m3", "m": (3,), "n": 5, "k": 6, "scaling": "block"},
    ],
    "attention": [
        ATTENTION | SEQUENCES | MASK,
        ATTENTION | {"queries": (5,), "keys": (11,), "window": True, "left": 4, "right": 2},
    ],
}
CASES["attention_backward"] = [
    CASES["attention"][0],
    CASES["attention"][1] | {"deterministic": True},
]
SCORES = {"softcap": 3.0, "alibi": True, "sinks": True, "splits": 4}
CASES["attention"].append(ATTENTION | SEQUENCES | SCORES | {"page_size": 8, "dtype_kv": "e5m2"})

ARENA = 0x7F12_0000_0000  # Never read through.
STREAM = 0x7F34_0000_0000
WORKSPACE = 1 << 33, 3 << 33

PROGRAM = """\
#include <kernel_harness.h>
#include <type_traits>

template <class T> char code() {  // As in Python's struct module.
  using E = std::remove_all_extents_t<T>;
  return std::is_same_v<E, kh_tensor> ? 'T' : std::is_pointer_v<E> ? 'P'
       : std::is_same_v<E, double> ? 'd' : std::is_same_v<E, int64_t> ? 'q'
       : std::is_same_v<E, int32_t> ? 'i' : std::is_same_v<E, size_t> ? 'N'
       : std::is_same_v<E, char> ? 'c' : '?';
}
#define SIZE(S) printf("size %%s %%zu\\n", #S, sizeof(S));
#define VALUE(NAME) printf("value %%s %%d\\n", #NAME, NAME);
#define FIELD(S, F) \\
  printf("field %%s %%s %%zu %%zu %%c\\n", #S, #F, offsetof(S, F), sizeof(S::F), \\
         code<decltype(S::F)>());

int main() { %s }
"""
STAND_IN = """\
#include <kernel_harness.h>
#include <string.h>

extern "C" {
KH_EXPORT char seen_arguments[4096], seen_context[sizeof(kh_context)];
KH_EXPORT size_t bytes_to_keep;
KH_EXPORT kh_status answer;
}
#define OP(NAME) \\
  kh_status kh_##NAME(const kh_##NAME##_args *arguments, kh_context *context) { \\
    memcpy(seen_arguments, arguments, bytes_to_keep); \\
    memcpy(seen_context, context, sizeof *context); \\
    return kh_explain(context, answer, "the reason"); \\
  }
"""


class Field(NamedTuple):
    offset: int
    size: int
    code: str


class Header(NamedTuple):
    sizes: dict[str, int]
    fields: dict[str, dict[str, Field]]
    values: dict[str, int]

    def read(self, struct_name, content):
        """The value of each field, by its name."""
        found = {}
        for name, (offset, size, code) in self.fields[struct_name].items():
            part = content[offset : offset + size]
            if code == "T":
                found[name] = self.read("kh_tensor", part)
            else:
                values = [value for (value,) in struct.iter_unpack(code, part)]
                found[name] = values if len(values) > 1 else values[0]
        return found


def declared(kind):
    """The body of each struct or enum, by its name."""
    return {
        name: body for body, name in re.findall(rf"typedef {kind} {{(.*?)}} (\w+);", SOURCE, re.S)
    }


def compile_cpp(source, output, *flags):
    command = ["g++", "-std=c++17", f"-I{HEADER.parent}", *flags, "-xc++", "-", "-o", output]
    subprocess.run(command, input=source, text=True, check=True)
    return str(output)


@pytest.fixture(scope="module")
def header(tmp_path_factory):
    statements = []
    for name, body in declared("struct").items():
        statements.append(f"SIZE({name})")
        for field in re.findall(r"(\w+)(?:\[\w+\])?\s*[,;]", body):
            statements.append(f"FIELD({name}, {field})")
    for body in declared("enum").values():
        statements += [f"VALUE({name})" for name in re.findall(r"KH_\w+", body)]
    program = compile_cpp(PROGRAM % "\n".join(statements), tmp_path_factory.mktemp("h") / "print")

    found = Header({}, {}, {})
    for line in subprocess.check_output([program], text=True).splitlines():
        match line.split():
            case "size", name, size:
                found.sizes[name], found.fields[name] = int(size), {}
            case "field", name, field, offset, size, code:
                found.fields[name][field] = Field(int(offset), int(size), code)
            case "value", name, value:
                found.values[name] = int(value)
    return found


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    source = STAND_IN + "\n".join(f"OP({name})" for name in OPS)
    return compile_cpp(source, tmp_path_factory.mktemp("h") / "stand_in.so", "-shared", "-fPIC")


def locate(position):
    return ARENA + position


def launch(stand_in, op, arguments, answer, bytes_to_keep=0):
    """Returns the bytes of the arguments and of the context, as the library saw them."""
    library = ctypes.CDLL(stand_in)
    ctypes.c_int.in_dll(library, "answer").value = answer
    ctypes.c_size_t.in_dll(library, "bytes_to_keep").value = bytes_to_keep
    SharedLibrary(stand_in, op).bind(arguments, WORKSPACE, locate, STREAM)()
    seen_arguments = (ctypes.c_char * bytes_to_keep).in_dll(library, "seen_arguments")
    return seen_arguments.raw, bytes(_Context.in_dll(library, "seen_context"))


def as_in_c(value, header):
    if value is not None and not isinstance(value, Buffer):
        return value
    zeros = [0] * (header.fields["kh_tensor"]["size"].size // 8)
    if value is None:
        return {"data": 0, "dtype": 0, "rank": 0, "size": zeros, "stride": zeros}
    rank = len(value.shape)
    return {
        "data": locate(value.start),
        "dtype": header.values[f"KH_{value.dtype.upper()}"],
        "rank": rank,
        "size": [*value.shape, *zeros[rank:]],
        "stride": [*value.strides, *zeros[rank:]],
    }


def test_every_struct_of_the_header_is_tested(header):
    assert set(CASES) == set(OPS)
    assert set(header.fields) == {"kh_tensor", "kh_context", *(f"kh_{op}_args" for op in OPS)}


@pytest.mark.parametrize(("name", "ours"), [("kh_tensor", _Tensor), ("kh_context", _Context)])
def test_shared_structs_have_the_headers_layout(header, name, ours):
    fields = {field: getattr(ours, field) for field, _ in ours._fields_}
    assert {field: (each.offset, each.size) for field, each in fields.items()} == {
        field: (each.offset, each.size) for field, each in header.fields[name].items()
    }
    assert ctypes.sizeof(ours) == header.sizes[name]


@pytest.mark.parametrize(
    ("op", "fields"), [(op, fields) for op, cases in CASES.items() for fields in cases]
)
def test_library_finds_each_argument_under_its_name(header, stand_in, op, fields):
    case = OPS[op](**fields)
    assert not case.why_invalid()
    layout = lay_out(case)
    size = ctypes.sizeof(_pack(layout.arguments, locate))

    seen, _ = launch(stand_in, op, layout.arguments, header.values["KH_OK"], size)

    assert size == header.sizes[f"kh_{op}_args"]
    assert header.read(f"kh_{op}_args", seen) == {
        name: as_in_c(layout.buffers.get(name, value), header)
        for name, value in case.arguments().items()
    }


def test_library_finds_its_stream_and_workspace(header, stand_in):
    _, seen = launch(stand_in, "gemm", [], header.values["KH_OK"])

    context, (start, end) = header.read("kh_context", seen), WORKSPACE
    assert context["stream"] == STREAM
    assert (context["workspace"], context["workspace_bytes"]) == (locate(start), end - start)


@pytest.mark.parametrize(("status", "code"), [("KH_REFUSED", "refused"), ("KH_FAILED", "error")])
def test_statuses_mean_what_the_header_says(header, stand_in, status, code):
    with pytest.raises(KernelError) as raised:
        launch(stand_in, "gemm", [], header.values[status])
    assert (raised.value.code, raised.value.message) == (code, "the reason")


def test_dtypes_have_the_headers_values(header):
    names = re.findall(r"KH_\w+", declared("enum")["kh_dtype"])
    ours = {f"KH_{name.upper()}": each.code for name, each in FORMATS.items()}
    assert ours == {name: header.values[name] for name in names}


def test_fields_that_were_released_have_not_moved(header):
    """Libraries in old built folders were compiled with these. A struct may grow at its end."""
    attention = "q k v out lse scale causal window_left window_right"
    attention += " query_offsets key_offsets max_queries max_keys"
    released = {
        "kh_tensor": "data dtype rank size stride",
        "kh_context": "stream message workspace workspace_bytes",
        "kh_gemm_args": "a b d c bias group_offsets alpha beta split_k",
        "kh_attention_args": attention,
        "kh_attention_backward_args": f"{attention} dout dq dk dv deterministic",
    }
    sizes = dict(zip(released, (112, 536, 696, 832, 1288), strict=True))
    for name, text in released.items():
        fields = text.split()
        assert list(header.fields[name])[: len(fields)] == fields
        last = header.fields[name][fields[-1]]
        assert last.offset + last.size == sizes[name]
