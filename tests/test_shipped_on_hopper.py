"""FlashAttention-3 and -4, paged decoding and the scaled GEMMs, on an H100 or H200.

PREBUILT may name a folder for the builds. On a machine with no GPU, these tests then only build.
"""

import os
from collections import Counter
from pathlib import Path

import pytest

from harness.platforms import TARGETS
from tests.support.command import ROOT, harness

HAS_GPU, PREBUILT = TARGETS["sm90"].runs_here(), os.environ.get("PREBUILT")
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.upstream,
    pytest.mark.skipif(not (HAS_GPU or PREBUILT), reason="needs an H100 or H200"),
]


@pytest.fixture
def build(request, tmp_path):
    def build(*flags):
        folder = Path(PREBUILT or tmp_path, request.node.name)
        if not (folder / "manifest.json").exists():
            scope = "--base=HEAD", "--target=sm90", "--tier=nightly", *flags
            assert harness("-C", ROOT, "build", *scope, "--out", folder).code == 0
        if not HAS_GPU:
            pytest.skip(f"built in {folder}. The rest needs an H100 or H200")
        return folder

    return build


@pytest.mark.parametrize(
    "name", ["flash3_fwd", "flash4_fwd", "flash4_bwd", "flash_decode", "cutlass_scaled_gemm"]
)
def test_each_instance_passes_the_pr_tier_over_three_seeds(build, name):
    folder = build(f"--kernel={name}")
    libraries = folder.glob("libs/head/*.so")
    instances = [f"--instance={library.stem.rpartition('.')[2]}" for library in libraries]
    for seed in range(3):
        ran = harness("test", folder, f"--seed={seed}", *instances, "--json")

        results = ran.results("test")
        print(name, seed, Counter((each["check"]["instance"], each["code"]) for each in results))
        assert (ran.code, ran.json["reasons"]) == (0, [])
        passed = Counter(
            each["check"]["instance"] for each in results if each["status"] == "passed"
        )
        assert len(passed) == len(instances)
        assert min(passed.values()) >= 450


@pytest.mark.parametrize(("version", "codes"), [("4.9.0", set()), ("4.7.1", {"slower"})])
def test_dsl_bump_passes_and_its_downgrade_is_slower(build, version, codes):
    pins = "--base-pin=cutlass-dsl=4.8.1", f"--pin=cutlass-dsl={version}"
    folder = build("--kernel=flash4_fwd", "--instance=hdim128_bf16_causal", *pins)

    assert harness("test", folder, "--tier=smoke").code == 0
    ran = harness("bench", folder, "--json")

    print(
        *(f"{each['check']['case']} {each['message']}" for each in ran.results("bench")), sep="\n"
    )
    assert (ran.code, ran.codes) == (int(bool(codes)), codes)
