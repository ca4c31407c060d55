"""`pins bump`, as a command."""

import base64
import hashlib

import pytest

from tests.support.index import tarball


def text_of(project, path):
    return (project.root / path).read_text()


def test_dry_run_shows_the_diff_and_a_second_bump_has_nothing_to_do(project, upstream):
    newest = upstream.commit()
    ran = project.run("pins", "bump", "tiny", "--dry-run")
    assert f'-commit: "{upstream.first}"\n+commit: "{newest}"\n' in ran.out
    assert project.git("status", "--porcelain") == ""
    assert [project.pins("bump", "tiny").json["changed"] for _ in range(2)] == [True, False]
    assert project.git("diff", "--numstat") == "1\t1\tpins/tiny.yaml"


def test_submodule_is_staged_without_being_cloned(project, upstream):
    project.pin_submodule(upstream.first)
    project.commit()
    newest = upstream.commit()
    assert project.pins("bump", "tiny").code == 0
    assert project.git("status", "--porcelain") == "M  csrc/tiny"
    assert project.git("rev-parse", ":csrc/tiny") == newest


def test_newest_is_the_last_final_release_of_the_series_or_the_branchs_tip(project, upstream):
    commits = {}
    for tag in ("v1.9", "v1.10", "v2.0rc1", "nightly-2026.01.01", "2026.05.01"):
        commits[tag] = upstream.commit()
        upstream.git("tag", "--annotate", "--message=release", tag)
    tip = upstream.commit()

    def newest(ref, keys=""):
        project.pin_in_cmake(ref, keys)
        return project.pins("bump", "tiny").json["head"]

    assert newest("v1.9") == "v1.10"
    assert newest("v1.9", "follow: branch") == newest(upstream.first[:8]) == newest("main") == tip
    assert newest(upstream.first, "follow: releases") == commits["v1.10"]
    assert newest(tip, "follow: releases") == tip
    assert newest("v1.9", "tags: nightly-*") == "nightly-2026.01.01"


def test_bump_repairs_a_pin_whose_commit_is_gone(project, upstream):
    project.pin("1" * 40)
    assert project.pins("bump", "tiny").json["head"] == upstream.first


def test_pull_request_is_pinned_with_a_warning(project, upstream):
    with upstream.on_branch("fix"):
        last = upstream.commit()
    upstream.turn_into_pull_request("fix", 12)
    upstream.commit(message="Another (#123)")
    done = project.pins("bump", "tiny", "--to", "#12").json
    assert (done["head"], "is not on main" in done["warnings"][0]) == (last, True)
    assert "has no commit, tag or branch #13" in project.pins("bump", "tiny", "--to", "#13").message


def test_archive_moves_with_its_checksum_and_strip_prefix(project, upstream, forge):
    def workspace(ref, path):
        digest = hashlib.sha256(forge.archive("upstream", ref)).digest()
        return f"""\
http_archive(
    name = "tiny",
    integrity = "sha256-{base64.b64encode(digest).decode()}",
    strip_prefix = "upstream-{ref.removeprefix("v")}/include",
    url = "{forge.address}/upstream/archive/{path}{ref}.tar.gz",
)
"""

    upstream.git("tag", "v1.0")
    upstream.git("tag", "v1.1", upstream.commit({"a": ""}))
    tip = upstream.commit({"b": ""})
    project.write(
        {"WORKSPACE": workspace("v1.0", "refs/tags/"), "pins/tiny.yaml": "file: WORKSPACE"}
    )
    (project.root / "WORKSPACE").chmod(0o755)

    project.pins("bump", "tiny")
    assert text_of(project, "WORKSPACE") == workspace("v1.1", "refs/tags/")
    project.pins("bump", "tiny", "--to", "main")
    assert text_of(project, "WORKSPACE") == workspace(tip, "")
    assert (project.root / "WORKSPACE").stat().st_mode & 0o777 == 0o755


def test_checksum_that_was_left_behind_blocks_and_is_renewed(project, upstream, forge):
    def line(ref, of):
        digest = hashlib.sha1(forge.archive("upstream", of, "zip")).hexdigest()
        return f"tiny;{forge.address}/upstream/archive/{ref}.zip;{digest}"

    upstream.git("tag", "v1.0")
    upstream.git("tag", "v1.1", upstream.commit({"a": ""}))
    project.commit({"deps.txt": line("v1.0", "v1.0"), "pins/tiny.yaml": "file: deps.txt"})
    project.write({"deps.txt": line("v1.1", "v1.0")})
    assert project.verify().codes == {"stale-checksum"}
    project.pins("bump", "tiny", "--to", "v1.1")
    assert (text_of(project, "deps.txt"), project.verify().code) == (line("v1.1", "v1.1"), 0)


def test_comment_that_names_the_old_release_is_pointed_out(project, upstream):
    upstream.git("tag", "v1.2")
    project.pin_in_cmake(f"{upstream.first}  # v1.2, not 11.2 or 1.2.3\n")
    upstream.commit()
    assert project.pins("bump", "tiny").json["warnings"] == ["CMakeLists.txt:1 still says 1.2"]


def test_refusal_leaves_the_file_as_it_was(project, upstream, forge):
    project.pin_in_cmake("v1.0 GIT_SHALLOW ON")
    line = f"tiny;{forge.address}/nowhere/archive/{upstream.first}.zip;{'0' * 40}"
    project.commit({"deps.txt": line, "pins/b.yaml": f"git: {upstream.root}\nfile: deps.txt"})
    upstream.git("tag", "v1.0")
    upstream.commit()

    shallow = project.pins("bump", "tiny", "--to", "main")

    assert (shallow.code, "GIT_SHALLOW" in shallow.message) == (2, True)
    assert project.pins("bump", "b").code == 3
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("lists_hashes", [True, False])
def test_release_moves_with_the_hash_of_the_same_kind_of_file(project, index, lists_hashes):
    index.lists_hashes = lists_hashes
    sdists = {
        v: index.add(f"tiny-{v}.tar.gz", tarball(("t/a", v.encode()))) for v in ("1.0", "1.10")
    }
    if lists_hashes:
        index.release("1.10", {})
    for version in ("2.0", "3.0rc1"):
        index.release(version, {"a": version})
    index.yanked["tiny-2.0-py3-none-any.whl"] = True
    project.pin_release("1.0", sdists["1.0"], "# Why.\n")

    assert project.pins("bump", "tiny").code == 0

    expected = f'pypi: tiny\nversion: "1.10"\nsha256: "{sdists["1.10"]}"\n# Why.\n'
    assert text_of(project, "pins/tiny.yaml") == expected
    assert "2.0 was yanked" in project.pins("bump", "tiny", "--to", "2").json["warnings"][0]
    assert "The newest are 1.0, 1.10" in project.pins("bump", "tiny", "--to", "9").message
