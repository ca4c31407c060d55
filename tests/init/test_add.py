"""`add`: where a shipped kernel's paths lead once it is copied."""

import pytest

from harness.config.bundled import bundled_root
from harness.config.project import read_project
from tests.support.command import call
from tests.support.repositories import GitFolder

CUTLASS = f'git: https://example.invalid/NVIDIA/cutlass.git\ncommit: "{"1" * 40}"\n'
WHEEL = f'pypi: nvidia-cutlass\nversion: "4.2"\nsha256: "{"1" * 64}"\n'


@pytest.fixture
def folder(tmp_path):
    (folder := GitFolder(tmp_path / "project")).commit({"harness.yaml": ""})
    return folder


def add(folder, name):
    return call("-C", folder.root, "add", name, "--json")


def first_instance(folder, name):
    return next(iter(read_project(folder.root).kernels[name].instances.values()))


@pytest.mark.parametrize(
    ("files", "location"),
    [
        ({"pins/mine.yaml": CUTLASS}, ("mine", "include")),
        ({"pins/mine.yaml": CUTLASS + "subdir: include"}, ("mine", ".")),
        ({"pins/mine.yaml": WHEEL}, ("mine", "cutlass_library/source/include")),
        ({"vendored/x/include/cutlass/cutlass.h": ""}, (None, "vendored/x/include")),
        ({"include/mine.h": ""}, ("cutlass", "include")),
    ],
)
def test_upstream_is_the_projects_pin_or_its_own_copy_or_else_a_new_pin(folder, files, location):
    folder.commit(files)
    written = add(folder, "Cutlass_GEMM").json["written"]
    assert first_instance(folder, "cutlass_gemm").include[-1] == location
    assert ("pins/cutlass.yaml" in written) == (location[0] == "cutlass")


def test_packages_name_the_projects_own_pin_of_the_dsl(folder):
    pin = "pypi: nvidia-cutlass-dsl\nfile: requirements.txt"
    files = {"requirements.txt": "nvidia-cutlass-dsl==4.8.1", "flash_attn/cute/interface.py": ""}
    folder.commit(files | {"pins/dsl.yaml": pin})

    written = add(folder, "flash4_fwd").json["written"]

    instance = first_instance(folder, "flash4_fwd")
    assert (instance.pins, instance.include[-1]) == (["dsl"], (None, "flash_attn/cute"))
    assert [path for path in written if path.startswith("pins/")] == []


def test_every_shipped_kernel_can_be_added_and_keeps_only_the_projects_targets(folder):
    folder.write({"harness.yaml": "targets: {sm80: {}, gfx950: {emulate: true}}"})
    shipped = read_project(bundled_root()).kernels

    assert {add(folder, name).code for name in shipped} == {0}

    assert read_project(folder.root).kernels.keys() == shipped.keys()
    targets = {name: first_instance(folder, name).targets for name in shipped}
    assert (targets["flash_fwd"], targets["ck_gemm"]) == (("sm80",), ("gfx950",))
    assert targets["flash_ck_fwd"] == ("gfx942",)  # It has none of them.


def test_nothing_is_overwritten_and_a_refusal_writes_nothing(folder):
    mine = {"kernels/flash_common/params.h": "// Mine.\n", "kernels/ck_gemm/notes.txt": ""}
    folder.commit(mine | {"pins/ck.yaml": CUTLASS})

    assert [add(folder, name).code for name in ("ck_gemm", "ck_fmha_fwd", "flash")] == [2, 2, 2]
    assert folder.git("status", "--porcelain") == ""

    added = add(folder, "flash_fwd").json
    assert added["kept"] == ["kernels/flash_common/params.h"]
    assert "params.h differs" in added["next"][0]
    assert folder.git("diff") == ""
