"""The `costs` of a kernel.yaml: how much more memory, code and compile time head may take."""

from msgspec import Struct
from msgspec.structs import asdict

from harness.config.values import Share
from harness.config.waivers import CostWaiver, Waiver


class CostLimits(Struct, frozen=True, omit_defaults=True):
    """Each is a share of base's cost."""

    memory_growth: float = 0.5
    code_growth: float = 1.0
    compile_growth: float = 2.0
    waivers: tuple[Waiver, ...] = ()


class CostKeys(Struct):
    memory_growth: Share | None = None
    code_growth: Share | None = None
    compile_growth: Share | None = None
    waivers: tuple[CostWaiver, ...] = ()


def cost_limits(*sections: CostKeys) -> CostLimits:
    """A later section's limit wins, and the waivers add up."""
    limits = {key: value for each in sections for key, value in asdict(each).items() if value}
    limits["waivers"] = tuple(waiver for each in sections for waiver in each.waivers)
    return CostLimits(**limits)
