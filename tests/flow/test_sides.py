"""Which two states are compared."""

import shutil

import pytest

from harness.errors import InputError, UnavailableError
from harness.flow.sides import find_sides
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


def test_without_a_default_branch_base_is_head(project, sides_of):
    project.git("branch", "--move", "trunk")
    newest = project.commit()
    assert sides_of(project.root).base_commit == newest


def test_default_branch_can_be_named(project, sides_of):
    project.git("switch", "--create", "develop")
    develop = project.commit({"harness.yaml": "default_branch: develop"})
    project.git("switch", "--create", "bump")
    project.commit()
    assert sides_of(project.root).base_commit == develop

    project.write({"harness.yaml": "default_branch: gone"})
    with pytest.raises(InputError, match="no such branch"):
        sides_of(project.root)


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
    assert "renamed cpu default: not compared with base: it is new" in ran.not_checked
    assert "mm cpu default: removed by this change" in ran.not_checked


def test_bump_that_no_kernel_uses_is_fetched_and_listed(project):
    def spare(commit):
        return {"pins/spare.yaml": f'git: {project.upstream.root}\ncommit: "{commit}"\n'}

    project.commit(spare(project.upstream.first))
    project.write(spare(project.upstream.commit(gemm_then("abort();"))))
    assert "spare moved, and no kernel in this run uses it" in project.build().not_checked

    project.write(spare("1" * 40))
    assert project.build().code == 2


def test_variables_of_a_git_hook_are_ignored(project):
    git_dir = project.upstream.root / ".git"
    ran = project.build(GIT_DIR=str(git_dir), GIT_INDEX_FILE=str(git_dir / "index"))
    assert (ran.code, ran.json["skipped"]) == (0, 0)
    assert project.upstream.git("status", "--porcelain") == ""
