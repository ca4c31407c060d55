"""Which two states are compared."""

import shutil

import pytest

from harness.change.sides import find_sides
from harness.errors import InputError, UnavailableError
from tests.support.repositories import GLUE, KERNEL_YAML, GitFolder, gemm_then


@pytest.fixture
def sides_of(cache):
    def find(folder, base=None, pins=None, base_pins=None):
        return find_sides(folder, base, pins or {}, base_pins or {}, cache)

    return find


def test_base_is_where_the_branch_left_main(project, sides_of):
    project.git("switch", "--create", "bump")
    project.bump({"README": "news\n"})
    project.commit()
    project.git("switch", "main")
    project.commit({"later": ""})
    project.git("switch", "bump")

    sides = sides_of(project.root)

    assert (sides.base_commit, sides.moved_pins()) == (project.first, ["tiny"])
    assert sides.base.pins["tiny"].revision == project.upstream.first


def test_without_a_default_branch_base_is_head_if_anything_sets_them_apart(project, sides_of):
    project.git("branch", "--move", "trunk")
    newest = project.commit()
    assert sides_of(project.root, pins={"tiny": "v2"}).base_commit == newest
    project.bump({"README": "news\n"})
    assert sides_of(project.root).base_commit == newest


def test_ci_checkout_of_one_commit_is_not_compared_with_itself(project, sides_of, tmp_path):
    project.git("switch", "--create", "bump")
    project.bump(gemm_then("abort();"))
    project.commit()
    project.git("clone", "--depth=1", "-bbump", project.root.as_uri(), tmp_path / "clone")
    project.git("-C", tmp_path / "clone", "remote", "remove", "origin")
    (tmp_path / "clone/untracked").touch()
    with pytest.raises(UnavailableError, match="no default branch"):
        sides_of(tmp_path / "clone")


def test_sides_that_are_the_same_are_said_to_be(project):
    assert "both sides have the same pins and libraries" in project.build().not_checked
    project.bump({"README": "news\n"})
    assert "both sides" not in project.build().not_checked


def test_shallow_clone_without_the_merge_base_is_not_guessed_at(project, sides_of, tmp_path):
    project.git("switch", "--create", "bump")
    project.commit({"a": ""})
    project.git("switch", "main")
    project.commit({"b": ""})
    clone = tmp_path / "clone"
    project.git("clone", "--depth=1", "--no-single-branch", "-bbump", project.root.as_uri(), clone)
    with pytest.raises(UnavailableError, match="--unshallow"):
        sides_of(clone)


@pytest.mark.parametrize("ref", ["nowhere", "--output=x", "0" * 40, "HEAD:pins", "", "^HEAD"])
def test_base_that_is_no_commit_is_refused(project, sides_of, ref):
    with pytest.raises(InputError, match="no such commit"):
        sides_of(project.root, ref)


def test_flags_move_one_side_each(project, sides_of):
    sides = sides_of(project.root, pins={"tiny": "v2"}, base_pins={"tiny": "v1"})
    assert (sides.base.pins["tiny"].revision, sides.head.pins["tiny"].revision) == ("v1", "v2")
    with pytest.raises(InputError, match=r"unknown pin 'tny'. Did you mean 'tiny'"):
        sides_of(project.root, pins={"tny": "v2"})


def test_outside_a_repository_there_is_a_base_only_if_a_flag_makes_one(project, sides_of):
    shutil.rmtree(project.root / ".git")
    assert sides_of(project.root).base is None
    assert sides_of(project.root, pins={"tiny": "v2"}).moved_pins() == ["tiny"]


def test_base_without_harness_files_borrows_heads_and_keeps_its_own_sources(project, tmp_path):
    library = GitFolder(tmp_path / "library")
    library.commit({"csrc/glue.cpp": GLUE})
    shutil.copytree(project.root, library.root / "ci", ignore=shutil.ignore_patterns(".git"))
    library.write(
        {
            "ci/kernels/mm/kernel.yaml": KERNEL_YAML.replace("glue.cpp", "../../../csrc/glue.cpp"),
            "csrc/glue.cpp": GLUE + "#error head's own\n",
        }
    )
    project.root = library.root / "ci"

    [reason] = project.build().json["reasons"]

    assert "base builds, head does not" in reason["message"]


def test_base_that_is_only_a_copy_of_head_excuses_nothing(project, tmp_path):
    project.bump(gemm_then("if (m > 1) d[0] += 1;"))
    adopter = GitFolder(tmp_path / "adopter")
    adopter.commit()
    shutil.copytree(project.root, adopter.root, ignore=lambda *_: [".git"], dirs_exist_ok=True)
    project.root = adopter.root
    ran = project.check()
    assert (ran.code, ran.codes, ran.json["known"]) == (1, {"wrong"}, 0)


@pytest.fixture
def with_submodule(project):
    project.git(
        "-c", "protocol.file.allow=always", "submodule", "add", project.upstream.root, "sub"
    )
    project.commit({"kernels/mm/kernel.yaml": KERNEL_YAML.replace("tiny:", "../../sub/")})
    return project


def test_base_gets_its_submodules_at_its_own_commits(with_submodule):
    with_submodule.write({f"sub/{name}": text for name, text in gemm_then("broken").items()})
    with_submodule.git("-C", "sub", "commit", "--all", "--message=break")
    [reason] = with_submodule.build().json["reasons"]
    assert "base builds, head does not: sub/include/tiny/gemm.h" in reason["message"]


def test_submodule_that_lacks_bases_commit_is_incomplete(with_submodule):
    shutil.rmtree(with_submodule.root / "sub")
    GitFolder(with_submodule.root / "sub").commit(gemm_then("// another history"))
    ran = with_submodule.build()
    assert (ran.code, ran.codes) == (3, {"base-lacks-file"})


def test_ignored_file_that_base_needs_is_incomplete_and_a_forgotten_one_is_repaired(project):
    project.commit({"kernels/mm/glue.cpp": '#include "made.h"\n' + GLUE})
    project.write({"kernels/mm/made.h": ""})
    assert project.build().code == 0
    project.write({".gitignore": "made.h"})
    assert project.build().codes == {"base-lacks-file"}


def test_dropped_cases_are_listed(project):
    project.commit({"kernels/mm/kernel.yaml": KERNEL_YAML.replace("fp32", "[fp32, bf16]")})
    project.write({"kernels/mm/kernel.yaml": KERNEL_YAML})
    assert "137 cases of mm cpu default: removed by this change" in project.build().not_checked


def test_repair_of_a_config_error_passes(project):
    project.commit({"harness.yaml": "timming: {}"})
    project.write({"harness.yaml": ""})
    ran = project.build()
    assert ran.code == 0
    assert "base cannot be read: harness.yaml:1: unknown key 'timming'" in ran.not_checked


def test_repair_of_a_bad_pin_passes(project):
    project.pin("1" * 40)
    project.commit()
    project.pin(project.upstream.first)
    ran = project.build()
    assert (ran.code, ran.json["known"]) == (0, 1)


def test_new_and_removed_kernels_are_listed(project):
    project.git("mv", "kernels/mm", "kernels/renamed")
    ran = project.build()
    assert ran.code == 0
    assert "renamed cpu default: not compared with base: the instance is new" in ran.not_checked
    assert "mm cpu default: removed by this change" in ran.not_checked


def test_bump_that_no_kernel_uses_is_fetched_and_listed(project):
    def spare(commit):
        return {"pins/spare.yaml": f'git: {project.upstream.root}\ncommit: "{commit}"\n'}

    project.commit(spare(project.upstream.first))
    project.write(spare(project.upstream.commit(gemm_then("abort();"))))
    assert "spare moved, and no build in this run uses it" in project.build().not_checked

    project.write(spare("1" * 40))
    assert project.build().code == 2


def test_variables_of_a_git_hook_are_ignored(project):
    git_dir = project.upstream.root / ".git"
    ran = project.build(GIT_DIR=str(git_dir), GIT_INDEX_FILE=str(git_dir / "index"))
    assert (ran.code, ran.json["skipped"]) == (0, 0)
    assert project.upstream.git("status", "--porcelain") == ""


def test_clone_of_one_commit_on_main_has_no_base(project, sides_of, tmp_path):
    project.commit()
    project.git("clone", "--depth=1", project.root.as_uri(), tmp_path / "clone")
    (tmp_path / "clone/harness.yaml").write_text("# As a step of CI might edit a file.")
    with pytest.raises(UnavailableError, match="one commit"):
        sides_of(tmp_path / "clone")
    assert sides_of(tmp_path / "clone", pins={"tiny": "v2"}).base
    assert sides_of(tmp_path / "clone", "HEAD").base


@pytest.mark.parametrize(
    ("branch", "variables", "is_the_target"),
    [
        ("next", {"GITHUB_BASE_REF": "next"}, True),
        ("next", {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "next"}, True),
        ("a/b", {"GITHUB_REF": "refs/heads/gh-readonly-queue/a/b/pr-7-0123abcd"}, True),
        ("release/2.5", {}, True),
        ("v2.x", {}, True),
        ("release/2.5", {"GITHUB_BASE_REF": "main"}, False),
        ("release-notes", {}, False),
        ("v4.2.0", {}, False),
        ("fix\N{IDEOGRAPHIC SPACE}it", {}, False),
    ],
)
def test_base_is_on_the_branch_that_the_change_is_for(
    project, sides_of, monkeypatch, branch, variables, is_the_target
):
    project.git("switch", "--create", branch)
    fix = project.commit({"fix": ""})
    project.git("switch", "--create", "bump")
    project.commit({"bump": ""})
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert sides_of(project.root).base_commit == (fix if is_the_target else project.first)


def test_target_branch_that_the_clone_lacks_is_not_guessed_at(project, sides_of, monkeypatch):
    monkeypatch.setenv("GITHUB_BASE_REF", "release")
    with pytest.raises(UnavailableError, match="lacks that branch"):
        sides_of(project.root)


def test_edit_on_a_release_branch_is_compared_with_that_branch(project, sides_of):
    project.git("switch", "--create", "release/2.5")
    fix = project.commit({"fix": ""})
    project.bump({"README": "news\n"})
    assert sides_of(project.root).base_commit == fix
