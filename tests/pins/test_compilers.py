"""A compiler's pin, as far as it goes with no compiler. tests/build has the builds."""

import pytest

from harness.pin_formats.table import read_entries

STAGES = """\
ARG CUDA_VERSION=12.8.1
FROM --platform=linux/amd64 nvidia/cuda:${CUDA_VERSION}-devel-ubuntu${UBUNTU} AS build
ARG FA_REPO=https://example.org/fa.git
ARG FA_BRANCH=v2.8.3
FROM nvcr.io/nvidia/cuda:${CUDA_VERSION}-runtime-ubuntu24.04
"""
IN_DOCKERFILE = "compiler: cuda\nfile: Dockerfile\n"


@pytest.mark.parametrize(
    ("dockerfile", "expected"),
    [
        (STAGES, ("cuda", "12.8.1")),
        ('ARG BASE="nvidia/cuda:13.0.2-devel-ubi9"\nfrom $BASE', ("cuda", "13.0.2")),
        ("ARG V=13.0.2\nFROM ubuntu\nENV V=12.8.1\nFROM nvidia/cuda:$V-base", ("cuda", "13.0.2")),
        ("FROM pytorch/pytorch:2.9.0-cuda13.0-cudnn9-devel", ("cuda", "13.0")),
        ("FROM pytorch/manylinux2_28-builder:cuda12.8", ("cuda", "12.8")),
        ("FROM rocm/dev-ubuntu-22.04:6.4.1-complete", ("rocm", "6.4.1")),
        ("FROM rocm/pytorch:rocm7.0_ubuntu24.04_py3.12_pytorch_release_2.8.0", ("rocm", "7.0")),
        ("FROM nvcr.io/nvidia/pytorch:25.09-py3", None),
        ("FROM nvidia/cuda:latest", None),
        ("FROM nvidia/cuda:${UNSET}-devel", None),
        ("FROM example/barracuda:1.2.3", None),
        ("FROM example/tool:barracuda1.2.3", None),
        ("# FROM nvidia/cuda:12.4.1-devel\nRUN echo nvidia/cuda:12.4.1-devel", None),
    ],
)
def test_image_names_its_compiler(dockerfile, expected):
    entries = read_entries(dockerfile, "Dockerfile")
    found = [(entry.compiler, entry.ref.text) for entry in entries if entry.compiler]
    assert found == ([expected] if expected else [])


def test_image_does_not_hide_the_only_other_pin_of_its_file(project):
    project.write({"Dockerfile": STAGES, "pins/other.yaml": "file: Dockerfile"})
    project.write({"pins/cuda.yaml": IN_DOCKERFILE})
    refs = {pin["name"]: pin["ref"] for pin in project.pins("list").json["pins"]}
    assert (refs["cuda"], refs["other"]) == ("12.8.1", "v2.8.3")

    found = project.pins("discover", "--offline").json["pins"]
    [image] = (pin for pin in found if pin["compiler"])
    assert (image["name"], image["state"], image["line"]) == ("cuda-image", "pinned", 1)


def test_cuda_follows_the_index_and_its_images_move_together(project, index):
    for version in ("12.8.1", "12.9.0", "13.0.3.0"):
        index.installable("cuda-toolkit", version, {})
    other = "FROM nvidia/cuda:12.8.1-base-ubuntu24.04\n"
    project.commit({"Dockerfile": STAGES, "ci.Dockerfile": other, "pins/cuda.yaml": IN_DOCKERFILE})
    assert project.pins("status", "cuda").json["pins"][0]["releases_behind"] == 2

    project.write({"Dockerfile": STAGES.replace("12.8.1", "12.9.0")})
    assert project.verify("--base=HEAD").codes == {"out-of-step"}
    project.write({"Dockerfile": STAGES.replace("12.8.1", "12.7.0"), "ci.Dockerfile": None})
    assert project.verify("--base=HEAD").codes == {"no-such-revision"}

    project.git("checkout", ".")
    assert project.pins("bump", "cuda").json["head"] == "13.0.3"
    for name, text in (("Dockerfile", STAGES), ("ci.Dockerfile", other)):
        assert (project.root / name).read_text() == text.replace("12.8.1", "13.0.3")
    assert project.verify("--base=HEAD").code == 0


def test_compiler_with_no_list_of_releases_moves_only_where_it_is_told(project):
    project.commit({"pins/llvm.yaml": "compiler: clang\nversion: 21.1.8  # as in CI\n"})
    status = project.pins("status", "llvm")
    assert (status.code, status.json["pins"][0]["follows"]) == (0, "nothing")
    assert project.pins("bump", "llvm").code == project.pins("log", "llvm").code == 2

    project.pins("bump", "llvm", "--to=22.1.0")
    assert "version: 22.1.0  # as in CI" in (project.root / "pins/llvm.yaml").read_text()
    assert project.verify("--base=HEAD").code == 0
    project.pins("bump", "llvm", "--to=20.1.8")
    assert project.verify("--base=HEAD").codes == {"downgrade"}


def test_moved_compiler_that_builds_nothing_blocks_and_is_not_downloaded(project):
    project.commit({"pins/rocm.yaml": "compiler: rocm\nversion: 6.4.1\n"})
    project.write({"pins/rocm.yaml": "compiler: rocm\nversion: 7.0.2\n"})
    assert project.check("--no-run").codes == {"unused-pin"}


@pytest.mark.parametrize(
    "image", ["nvidia/cuda:12.8.1-devel@sha256:" + "0" * 64, "pytorch/pytorch:2.8.0-cuda12.8.1"]
)
def test_image_that_a_new_version_would_break_is_not_edited(project, index, image):
    index.installable("cuda-toolkit", "12.9.0", {})
    project.commit({"Dockerfile": f"FROM {image}\n", "pins/cuda.yaml": IN_DOCKERFILE})
    ran = project.run("pins", "bump", "cuda")
    assert (ran.code, "by hand" in ran.err) == (2, True)
    assert not project.git("status", "--porcelain")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"pins/a.yaml": "compiler: cuda"}, "'version' is missing"),
        ({"pins/a.yaml": "compiler: nvcc\nversion: 13.0.2"}, "cuda"),
        ({"pins/a.yaml": "compiler: cuda\nversion: 13.0.2\nsubdir: x"}, "'subdir' does not"),
        ({"pins/a.yaml": "compiler: rocm\nfile: Dockerfile", "Dockerfile": STAGES}, "no image"),
        (
            {"pins/a.yaml": "file: Dockerfile", "Dockerfile": "FROM nvidia/cuda:13.0.2-base"},
            "Add `compiler: cuda`",
        ),
        (
            {
                "pins/a.yaml": "compiler: rocm\nversion: 6.4.1",
                "pins/b.yaml": "compiler: clang\nversion: 22.1.0",
            },
            "for the same GPUs",
        ),
    ],
)
def test_mistake_is_named(project, files, words):
    project.write(files)
    ran = project.run("pins", "list")
    assert ran.code == 2
    assert words in ran.err
