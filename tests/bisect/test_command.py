"""`bisect`, on real histories and with real compilers."""

import json
import re
import shlex
import signal
from pathlib import Path

import pytest

from harness.commands.bisect.request import read_request
from harness.commands.flags import Flags
from tests.inspect import device_project as device
from tests.support.command import call, finish, start
from tests.support.history import grow
from tests.support.repositories import GEMM_H, GLUE, HEADER, KERNEL_YAML, gemm_then

WRONG = gemm_then("if (k > 3) d[0] += 1;")[HEADER]
WRONG_OR_SLOW = gemm_then("""
#ifdef WRONG
if (k > 3) d[0] += 1;
#else
for (int i = 0; i < 4; ++i) multiply(m, n, k, a, b, d);
#endif
""")[HEADER]
BROKEN = GEMM_H.replace("bool gemm", "bool renamed")


def bisect(project, *flags, **variables):
    return project.run("bisect", "--json", "--tier=smoke", "--jobs=2", *flags, **variables)


def suspects(ran):
    return [step["revision"] for step in ran.json["suspects"]]


def bump_to_the_tip(project):
    project.pin(project.upstream.git("rev-parse", "HEAD"))


@pytest.mark.parametrize("guilty", [6, 13, 18])
def test_failed_run_leads_to_the_guilty_one_of_200_commits(project, tmp_path, guilty):
    compiled = grow(project.upstream, HEADER, BROKEN, guilty)
    bump_to_the_tip(project)
    assert project.check("--out", tmp_path / "out").codes == {"build-error"}

    ran = bisect(project, "--from", tmp_path / "out")

    assert (ran.code, suspects(ran)) == (0, [compiled[guilty]])
    assert ran.json["fault"]["code"] == "build-error"
    assert (ran.json["steps"], ran.json["candidates"]) == (200, 20)
    assert ran.json["suspects"][0]["title"] == "Rework the kernel"
    assert ran.json["builds"] <= 12
    assert any(label.endswith(f"({compiled[guilty][:12]})") for label in ran.began("compile"))


def test_failed_build_is_followed_from_a_record_that_lacks_the_compilers_line(project, tmp_path):
    """As earlier releases wrote it."""
    project.upstream.commit({HEADER: f"{GEMM_H}\n"})
    guilty = project.upstream.commit({HEADER: BROKEN})
    project.bump({HEADER: f"{BROKEN}\n"})
    project.check("--out", out := tmp_path / "out")
    record = json.loads((out / "record.json").read_text())
    [failed] = (result for result in record["results"] if result["status"] == "failed")
    error = failed["figures"].pop("error")
    (out / "record.json").write_text(json.dumps(record))

    ran = bisect(project, "--from", out)

    assert (ran.code, suspects(ran), ran.json["fault"]["error"]) == (0, [guilty], error)


@pytest.mark.upstream
def test_inspection_finding_is_bisected_with_no_gpu(project):
    device.bump(project, "sm80", device.COPY, device.COPY)
    compiled = grow(project.upstream, HEADER, device.BYTEWISE, 7)

    ran = bisect(project, "tiny", "--bad=main", "--target=sm80", CUDA_VISIBLE_DEVICES="")

    assert (ran.code, suspects(ran)) == (0, [compiled[7]])
    assert ran.json["fault"]["code"] == "lost-vectorisation"
    assert ran.json["candidates"] == 20
    assert ran.json["builds"] <= 12


def test_commits_that_do_not_build_are_named_beside_the_first_that_is_bad(project):
    compiled = grow(project.upstream, HEADER, BROKEN, 10)
    bump_to_the_tip(project)

    ran = project.run("bisect")

    names = [commit[:12] for commit in compiled[9:12]]
    assert ran.code == 3
    answer, _, why = ran.out.splitlines()[-1].partition(". ")
    assert answer.startswith("NARROWED: the failure (build-error) was introduced by")
    assert answer.endswith(f"tiny {' or '.join(names)}")
    assert f"because {names[0]} and {names[1]} " in why


def test_interrupted_search_goes_on_from_where_it_was(project):
    compiled = grow(project.upstream, HEADER, BROKEN, 13)
    bump_to_the_tip(project)
    first, tried = start("-C", project.root, "bisect", "--jobs=1"), []
    for line in first.stderr:
        tried += line.split()[1:2] if " good: " in line or " skip: " in line else []
        if len(tried) == 2 and "trying" in line:
            first.send_signal(signal.SIGKILL)
    finish(first)

    ran = bisect(project)

    assert (ran.code, suspects(ran)) == (0, [compiled[13]])
    assert "resuming, with 2 values tried before" in ran.err
    assert not any(f"{revision} skip" in ran.err for revision in tried)
    announced = "".join(line for line in ran.err.splitlines() if "trying" in line)
    assert compiled[13][:12] in announced
    assert not any(revision in announced for revision in tried)


def test_outage_stops_the_search_and_makes_no_suspect(project, upstream, tmp_path):
    compiled = grow(upstream, HEADER, BROKEN, 13)
    bump_to_the_tip(project)
    first = start("-C", project.root, "bisect", "--jobs=1", "--json")
    assert any(" good: " in line for line in first.stderr)
    away = upstream.root.rename(tmp_path / "away")
    stopped = finish(first)
    away.rename(upstream.root)

    assert (stopped.code, stopped.json["verdict"]) == (3, "incomplete")
    assert stopped.message.endswith("The same command resumes the search")
    assert suspects(bisect(project)) == [compiled[13]]


def test_header_that_neither_end_reads_is_not_overlooked(project, upstream):
    upstream.commit({HEADER: '#include "moved.h"\n', "include/tiny/moved.h": GEMM_H})
    guilty = upstream.commit({"include/tiny/moved.h": BROKEN})
    upstream.commit({HEADER: BROKEN, "include/tiny/moved.h": None})
    bump_to_the_tip(project)

    assert suspects(bisect(project)) == [guilty]


def test_guilty_commit_that_changes_no_compiled_file_is_not_lost_before_a_broken_one(
    library, upstream
):
    library.adopt(
        build="! grep half csrc/tiny/README || exit 1; [ ! -e csrc/tiny/strict ] || exit 2",
        suite=None,
    )
    guilty = upstream.commit({"strict": ""})
    upstream.commit({"README": "error: half done\n"})
    library.bump({"README": "done\n"})

    ran = bisect(library, "--no-run")

    assert (ran.code, suspects(ran)) == (0, [guilty])
    assert ran.began("build").count(f"build project cpu ({guilty[:12]})") == 2  # It is confirmed.


def test_older_commits_are_built_with_bases_glue_where_heads_does_not_fit(project, upstream):
    upstream.commit({HEADER: f"{GEMM_H}\n"})
    guilty = upstream.commit({HEADER: WRONG})
    project.bump({HEADER: WRONG.replace("bool gemm", "bool renamed")})
    project.write({"kernels/mm/glue.cpp": GLUE.replace("tiny::gemm", "tiny::renamed")})

    ran = bisect(project, "--case=fp32-m1-n1-k4")

    assert (ran.code, suspects(ran), ran.json["fault"]["code"]) == (0, [guilty], "wrong")


def test_error_in_heads_own_glue_is_laid_on_no_commit(project, upstream):
    upstream.commit({"README": "more\n"})
    project.bump({HEADER: f"{GEMM_H}\n"})
    project.write({"kernels/mm/glue.cpp": f"{GLUE}#error ours\n"})

    ran = bisect(project)

    assert (ran.code, ran.codes) == (3, {"good-broken"})
    assert re.match("the pin is not the cause: .*#error ours", ran.message)


def test_projects_own_test_is_followed_through_its_own_build_to_a_merge(library, upstream):
    library.adopt()
    with upstream.on_branch("side"):
        inner = upstream.commit({HEADER: WRONG})
    upstream.commit({"README": "more\n"})
    upstream.git("merge", "--no-ff", "side")
    merge = upstream.git("rev-parse", "HEAD")
    library.bump({HEADER: f"{WRONG}\n"})

    ran = bisect(library)

    assert (ran.code, suspects(ran), ran.json["suspects"][0]["merges"]) == (0, [merge], inner)
    assert ran.json["fault"]["check"]["case"] == "tests.test_dot::test_dot[4]"
    assert ran.began("suite").count("suite unit on cpu (base)") == 2  # Whole, and the one test.


def test_module_that_no_longer_imports_is_followed(library, upstream):
    library.adopt()
    upstream.commit({HEADER: f"{GEMM_H}\n"})
    unlinked = f"{GEMM_H}extern int lacking;\nint *used = &lacking;\n"
    guilty = upstream.commit({HEADER: unlinked})
    library.bump({HEADER: f"{unlinked}\n"})

    ran = bisect(library)

    assert (ran.code, suspects(ran)) == (0, [guilty])


def test_fault_that_does_not_come_again_is_not_pinned_on_a_commit(library, upstream, tmp_path):
    count = tmp_path / "count"
    command = (
        f"grep -q bad csrc/tiny/README || exit 0; echo >> {count}; [ $(wc -l < {count}) -gt 2 ]"
    )
    library.adopt(build=f"cat csrc/tiny/README; {command}", suite=None)
    upstream.commit({"README": "bad\n"})
    library.bump({"README": "bad still\n"})

    ran = bisect(library, "--no-run")

    assert (ran.code, ran.json["outcome"]) == (3, "unconfirmed")


def test_downgrade_of_commits_leads_to_the_commit_before_the_fix(project, upstream):
    old = upstream.commit({HEADER: BROKEN})
    before_the_fix = [upstream.commit({"README": str(number)}) for number in range(3)][-1]
    fix = upstream.commit({HEADER: GEMM_H})
    new = upstream.commit({HEADER: f"{GEMM_H}\n"})

    ran = project.run("bisect", "--good", new, "--bad", old, "--no-run")

    assert ran.code == 0
    assert f"back to tiny {before_the_fix[:12]}. {fix[:12]} is the commit that fixed it" in ran.out


def test_downgrade_of_releases_leads_to_the_newest_bad_release(project, index):
    for version in range(1, 7):
        sha256 = index.release(f"{version}.0", {HEADER: GEMM_H if version > 3 else BROKEN})
    project.pin_release("6.0", sha256)
    project.commit()

    ran = bisect(project, "--pin=tiny=1.0", "--no-run")

    assert (ran.code, suspects(ran), ran.json["last_good"]) == (0, ["3.0"], "4.0")
    assert ran.json["downgrade"]


def test_question_that_has_no_answer_says_why(project, upstream, tmp_path):
    with upstream.on_branch("aside"):
        aside = upstream.commit({"README": "aside"})
    later = upstream.commit({HEADER: f"{GEMM_H}\n"})
    for flags, code, words in [
        ([], 2, "no pin has moved"),
        (["tinny"], 2, "Did you mean 'tiny'?"),
        (["tiny"], 2, "on both sides. Give --good REV and --bad REV"),
        (["--good", later, "--bad", aside], 2, "must be an ancestor of the other. They diverge"),
        (["--bad=nowhere"], 2, "has no commit, tag or branch nowhere"),
        (["--from", tmp_path], 2, "there is no record.json"),
        (["--bad", later, "--no-run"], 3, f"nothing fails here with tiny {later[:12]} against"),
    ]:
        ran = bisect(project, *flags)
        assert (ran.code, words in ran.message) == (code, True), ran.message


def test_red_check_gives_the_command_that_bisects_it(project, upstream, cache):
    words = "check", "--tier=smoke", "--case=fp32-m64-n96-k128"
    project.write({"kernels/mm/glue.cpp": "broken"})
    assert "To find the commit" not in project.run(*words).out  # No pin has moved.
    wrong = KERNEL_YAML.replace("glue", "../mm/glue") + "defines: {WRONG: 1}"
    project.commit({"kernels/mm/glue.cpp": GLUE, "kernels/wrong/kernel.yaml": wrong})
    upstream.commit({HEADER: "#error half done\n"})
    upstream.commit({HEADER: f"{GEMM_H}\n\n"})
    guilty = upstream.commit({HEADER: WRONG_OR_SLOW})

    red = project.run(*words, "--pin", f"tiny={guilty}")

    [command] = map(shlex.split, re.findall(r"To find the commit: kernel-harness (.*)", red.out))
    ran = call(*command, "--kernel=mm", "--json")
    assert (ran.code, suspects(ran), ran.json["fault"]["code"]) == (0, [guilty], "slower")
    assert f"{guilty[:12]} bad" in ran.err.partition("confirming")[2]

    # With no --kernel it follows the wrong result, which is cheaper, by its smallest case.
    flags, out = Flags(directory=project.root), Path(command[command.index("--from") + 1])
    fault = read_request(flags.sides(cache), None, None, None, out, flags).fault
    assert (fault.code, fault.check.case) == ("wrong", "fp32-m1-n1-k4")


def test_red_check_names_each_moved_pin_that_the_failing_kernel_uses(project, upstream):
    pin, kernel = (project.root / "pins/tiny.yaml").read_text(), "kernels/mm/kernel.yaml"
    both = (project.root / kernel).read_text().replace("include: [", 'include: ["also:include", ')
    project.commit({"pins/also.yaml": pin, "pins/unused.yaml": pin, kernel: both})
    broken = upstream.commit({HEADER: BROKEN})
    project.write({"kernels/mm/glue.cpp": "broken"})

    def advised(*names):
        red = project.run("check", *(f"--pin={name}={broken}" for name in names))
        return re.findall(r"To find the commit: .* bisect (\w+) --from", red.out)

    assert advised("unused") == []
    assert sorted(advised("tiny", "also", "unused")) == ["also", "tiny"]
