"""The number formats."""

from typing import Literal, NamedTuple

Dtype = Literal["fp32", "tf32", "fp16", "bf16", "e4m3", "e5m2", "e2m1"]
Storage = Dtype | Literal["int32", "int64", "int8", "uint8", "bool", "e8m0"]

NEGLIGIBLE = 2.0**-60  # Its square is still an fp32 number.


class Format(NamedTuple):
    code: int  # The value of kh_dtype in kernel_harness.h.
    width: int  # In bytes.
    torch_name: str
    roundoff: float = 0.0  # The most that one rounding loses, as a share of the value.
    underflow: float = NEGLIGIBLE  # The most that one rounding loses near zero.

    @property
    def is_discrete(self) -> bool:
        """Whether it has so few values that an output is compared step by step."""
        return self.width == 1 or not self.roundoff


FORMATS: dict[Storage, Format] = {
    "fp32": Format(0, 4, "float32", 2**-24),
    "fp16": Format(1, 2, "float16", 2**-11, 2**-25),
    "bf16": Format(2, 2, "bfloat16", 2**-8),
    "tf32": Format(3, 4, "float32", 2**-11),
    "e4m3": Format(4, 1, "float8_e4m3fn", 2**-4, 2**-10),
    "e5m2": Format(5, 1, "float8_e5m2", 2**-3, 2**-17),
    "int32": Format(6, 4, "int32"),
    "int64": Format(7, 8, "int64"),
    "int8": Format(8, 1, "int8"),
    "uint8": Format(9, 1, "uint8"),
    "bool": Format(10, 1, "bool"),
    "e2m1": Format(11, 1, "uint8", 2**-2, 2**-2),  # Two in a byte. torch cannot convert its FP4.
    "e8m0": Format(12, 1, "float8_e8m0fnu", 2**-1),
}
FP32_ROUNDOFF = FORMATS["fp32"].roundoff
