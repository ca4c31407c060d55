"""What kernel.yaml may say about a kernel with `aot`, and the packages that each side gets."""

import shutil

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="would download nvcc")

KERNEL = "kernels/mm/kernel.yaml"
DESCRIPTION = "op: gemm\ntargets: [sm90]\ntakes: {dtype: fp16}\naot: glue.py:gemm\n"
# No compiler is installed, so the function tells what it sees by failing.
GLUE = """\
import helper, tiny


def gemm(d):
    raise RuntimeError(f"tiny {tiny.VERSION} with helper {helper.VERSION}")
"""


def release(index, version):
    index.installable("helper", version, {"helper.py": f"VERSION = {version}"})
    files = {"tiny.py": f"VERSION = {version}"}
    return index.installable("tiny", version, files, requires=[f"helper=={version}"])


def errors(ran):
    return {result["check"]["side"]: result["message"] for result in ran.results("build")}


def test_each_side_gets_its_own_release_and_what_that_requires(project, index):
    project.pin_release("1.0", release(index, "1.0"))
    project.commit({KERNEL: DESCRIPTION + "packages: [Tiny]", "kernels/mm/glue.py": GLUE})
    project.pin_release("2.0", release(index, "2.0"))

    found = errors(project.build("--target=sm90"))

    assert "glue.py:5: RuntimeError: tiny 1.0 with helper 1.0 (in the case" in found["base"]
    assert "tiny 2.0 with helper 2.0" in found["head"]


def test_requirement_that_does_not_exist_and_a_git_pin_are_build_errors(project, index):
    release(index, "1.0")
    project.commit({KERNEL: DESCRIPTION + "packages: [tiny]", "kernels/mm/glue.py": GLUE})
    project.write({KERNEL: DESCRIPTION + "packages: [helper==9]"})

    found = errors(project.build("--target=sm90"))

    assert "pip cannot install the git pin tiny. Put tiny:PATH in `include`" in found["base"]
    assert "pip cannot install `packages`: Could not find a version" in found["head"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (DESCRIPTION + "sources: glue.cpp", "5: remove `sources`: a kernel with `aot` has no C++"),
        (DESCRIPTION + "entry: glue.py:gemm", "4: remove `aot`"),
        (DESCRIPTION.replace("sm90", "cpu"), "`cpu` cannot be among its targets"),
        (DESCRIPTION.replace("aot", "entry") + "packages: a", "only for a kernel with `aot`"),
        (DESCRIPTION + "packages: ['--index-url=x']", "NAME==VERSION"),
        (DESCRIPTION + "packages: ['a @ file:///a.whl']", "NAME==VERSION"),
        (DESCRIPTION + "packages: [tiy]", "5: no pin is named 'tiy'. Did you mean 'tiny'?"),
        (DESCRIPTION + "instances: {a: {packages: [Tinny]}}", "Did you mean 'tiny'?"),
        (DESCRIPTION.replace("glue.py", "nothing.py"), "nothing.py does not exist"),
    ],
)
def test_description_that_cannot_work_says_why(project, text, problem):
    project.write({KERNEL: text, "kernels/mm/glue.py": GLUE})
    ran = project.build()
    assert (ran.code, problem in ran.message) == (2, True), ran.message
