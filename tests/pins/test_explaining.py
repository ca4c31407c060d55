"""`pins list`, `status`, `log` and `notice`."""

import shutil

import pytest

from harness.pins.titles import title_of
from tests.support.repositories import GEMM_H, HEADER, GitFolder, gemm_then

MIRRORED = "[mono] org/mono#5854 (commit 8e2d46d)\n\n"
CITATION = """\
cff-version: 1.2.0
title: Tiny & {fast}
authors:
  - {given-names: Ada, name-particle: van, family-names: Example}
  - name: Example and Sons
repository-code: 'https://example.org/tiny_lib'
license: MIT
date-released: 2023-01-23
"""


def blobs_in(cache, tmp_path):
    [store] = cache.entries("histories")
    listing = "cat-file", "--batch-all-objects", "--batch-check"
    objects = GitFolder(tmp_path / "reader").git("--git-dir", store, *listing).splitlines()
    return {line.split()[0] for line in objects if " blob " in line}


def test_list_needs_no_upstream(project, upstream):
    project.pin_submodule(upstream.first)
    shutil.rmtree(upstream.root)
    [pin] = project.pins("list").json["pins"]
    assert (pin["ref"], pin["file"], pin["form"]) == (upstream.first, "csrc/tiny", "gitlink")
    ran = project.pins("status")
    assert (ran.code, "could not reach" in ran.json["pins"][0]["problem"]) == (3, True)


@pytest.mark.parametrize(
    ("keys", "expected"), [("", ("main", 3, 30)), ("follow: releases", ("releases", 1, 9))]
)
def test_status_of_a_commit(project, upstream, keys, expected):
    project.pin(upstream.commit(day="2026-01-01"), keys)
    upstream.git("tag", "v1.1", upstream.commit(day="2026-01-10"))
    upstream.commit(day="2026-01-20")
    upstream.commit(day="2026-01-31")
    [status] = project.pins("status").json["pins"]
    assert (status["follows"], status["commits_behind"], status["days_behind"]) == expected
    assert (status["stands"], status["newest_release"]) == ("on main", "v1.1")


def test_status_of_a_release(project, index):
    index.speaks_json = True
    project.pin_release("1.0", index.release("1.0", {}))
    for version, day in (("1.1", "2026-01-05"), ("1.2", "2026-02-01"), ("2.0b1", "2026-03-01")):
        index.release(version, {"a": version})
        index.uploaded[f"tiny-{version}-py3-none-any.whl"] = day
    row = project.run("pins", "status").out.splitlines()[1]
    assert " ".join(row.split()) == "tiny 1.0 released releases 2 releases, 31 days 1.2"


@pytest.mark.parametrize(
    ("message", "title", "source"),
    [
        ("Fix it (#12)\n\nBody (#3)", "Fix it", "#12"),
        ('Revert "Fix it (#12)"', 'Revert "Fix it (#12)"', "None"),
        ("Merge pull request #7 from a/b\n\nFix it", "Fix it", "#7"),
        (MIRRORED + "[Tile] Fix it (#5854)\n\n## Why", "[Tile] Fix it", "org/mono#5854"),
        (MIRRORED + "A long\n title\n(#5854)\nMIME-Version: 1.0", "A long title", "org/mono#5854"),
        (MIRRORED + "[PATCH 2/5] =?UTF-8?q?Na=C3=AFve?=", "Naïve", "org/mono#5854"),
        (
            MIRRORED + r"=?unicode_escape?q?\ud800?=",
            r"=?unicode_escape?q?\ud800?=",
            "org/mono#5854",
        ),
    ],
)
def test_real_title(message, title, source):
    found = title_of(message)
    assert (found.text, str(found.pull_request)) == (title, source)


def test_log_puts_compiled_files_first_and_downloads_no_file(project, forge, cache, tmp_path):
    upstream, keys = project.upstream, f"git: {forge.address}/upstream.git\nsubdir: include\n"
    kernel = (project.root / "kernels/mm/kernel.yaml").read_text().replace(":include", ":.")
    pin = {"pins/tiny.yaml": f'{keys}commit: "{upstream.first}"', "kernels/mm/kernel.yaml": kernel}
    project.commit(pin)
    upstream.commit(gemm_then("// Faster."), MIRRORED + "Tune the tile")
    upstream.commit({"include/tiny/unread.h": ""}, "Add a header (#9)")
    upstream.commit({"README": "news\n"}, "Pushed directly")

    def log():
        found = project.pins("log", "tiny").json["commits"]
        return [
            (c["title"], c["link"].removeprefix(forge.address)[:19], c["compiled"]) for c in found
        ]

    assert log() == [
        ("Pushed directly", f"/upstream/commit/{upstream.git('rev-parse', 'HEAD')[:2]}", []),
        ("Add a header", "/upstream/pull/9", []),
        ("Tune the tile", "/org/mono/pull/5854", []),
    ]
    project.pins("bump", "tiny")
    upstream.commit(message="Newer than the bump")
    assert project.check("--no-run").code == 0
    assert [(title, files) for title, _, files in log()] == [
        ("Tune the tile", [HEADER]),
        ("Pushed directly", []),
        ("Add a header", []),
    ]
    assert blobs_in(cache, tmp_path) == set()


def test_verify_downloads_only_the_licences_that_differ(project, upstream, cache, tmp_path):
    project.pin(upstream.commit({"LICENSE": "old", "CITATION.cff": "same"}))
    project.commit()
    project.bump({"LICENSE": "new", **gemm_then("// News.")})
    project.verify()
    licences = upstream.git("rev-parse", "HEAD~:LICENSE", "HEAD:LICENSE").split()
    assert blobs_in(cache, tmp_path) == set(licences)


def test_log_of_a_downgrade_shows_what_is_dropped(project, upstream):
    upstream.commit(message="The fix")
    found = project.pins("log", "tiny", "--from", "main", "--to", upstream.first[:8]).json
    assert (found["commits"], [commit["title"] for commit in found["dropped"]]) == ([], ["The fix"])


def test_log_of_a_release_lists_files(project, index):
    project.pin_release("1.0", index.release("1.0", {HEADER: GEMM_H, "a": "", "b": "", "c": ""}))
    project.commit()
    files = gemm_then("// News.") | {"a": "", "b": "1", "d": "", "tiny-2.0.dist-info/RECORD": ""}
    index.release("2.0", files)
    project.build()
    found = project.pins("log", "tiny").json["files"]
    assert [tuple(file.values()) for file in found] == [
        (HEADER, "changed", True),
        ("b", "changed", False),
        ("c", "removed", False),
        ("d", "added", False),
    ]


def test_notice_is_of_the_pinned_commit(project, upstream):
    pinned = upstream.commit({"LICENSE.txt": "Use it as you like.\n", "CITATION.cff": CITATION})
    upstream.commit({"LICENSE.txt": "Do not use it.\n"})
    project.pin(pinned)

    text = project.run("pins", "notice").out
    assert "Licence: MIT\nCite as: Ada van Example, Example and Sons. Tiny & {fast}. 2023." in text
    assert text.endswith("--- LICENSE.txt\n\nUse it as you like.\n")
    assert project.run("pins", "notice", "--format", "bibtex").out.splitlines() == [
        "@software{tiny,",
        r"  title = {{Tiny \& \textbraceleft{}fast\textbraceright{}}},",
        "  author = {van Example, Ada and {Example and Sons}},",
        "  year = {2023},",
        f"  version = {{{pinned[:12]}}},",
        "  license = {MIT},",
        "  url = {https://example.org/tiny_lib},",
        "}",
    ]


def test_notice_says_what_is_missing_or_broken(project, upstream):
    project.bump({"CITATION.cff": "abstract: >-\nnot indented\ntitle: Tiny\n"})
    [credit] = project.pins("notice").json["pins"]
    assert credit["remarks"][0] == "It has no licence file."
    assert credit["remarks"][1].startswith("Its CITATION.cff cannot be read: line ")
