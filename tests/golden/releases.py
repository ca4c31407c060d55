"""The recorded releases, and how today's output is compared with theirs. Wording never is."""

import functools
import json
import platform
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.golden import scenario, storage
from tests.support.command import harness

RELEASES = ["0a63391", "6c7f8e5"]
OLDEST, LATEST = RELEASES[0], RELEASES[-1]
COUNTS = "cases", "passed", "failed", "incomplete", "known", "skipped"

each_release = pytest.mark.parametrize("release", RELEASES)
needs_x86 = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the recorded libraries are for x86-64"
)
# A project's own build only ever runs with the minor version of Python that made it.
RUNS_OWN_BUILDS = sys.version_info[:2] == (3, 11)
needs_python_3_11 = pytest.mark.skipif(
    not RUNS_OWN_BUILDS, reason="the recorded own builds are for Python 3.11"
)

_ADDED_CASES = "m37-n56-k104", "m3-n5-k32771", "q37-k37", "q1-k32771"  # The CPU's timed shapes.
_CODED_KEYS = "verdict", "outcome", "status", "code", "state", "mark", "role", "kind", "finding"


@functools.cache
def files_of(release):
    return storage.load(storage.GOLDEN / release)


def recorded(release, name):
    return json.loads(files_of(release)[name])


def run(step, root, *more):
    """Runs a step of the scenario with today's code."""
    return harness(*scenario.arguments_of(step, root), *more, **scenario.environment(root, step))


def repeat(step, root):
    """Runs a step, and holds its exit code and its --json to what the releases gave."""
    ran = run(step, root)
    latest = recorded(LATEST, "outputs.json")[step]
    assert ran.code == latest["exit"], step
    if "verdict" in latest["json"]:
        assert summary(_as_released(ran)) == summary(latest["json"]), step
    assert codes(latest["json"]) - codes(ran.json) == set(), step
    for release in RELEASES:
        if old := recorded(release, "outputs.json").get(step):
            assert lost_keys(old["json"], ran.json) == [], (release, step)
    return ran


def compare_file(name, path):
    """Holds a file that today's code wrote to the releases' files of that name."""
    for release in RELEASES:
        if name.endswith(".json") and name in files_of(release):
            old, new = recorded(release, name), json.loads(path.read_text())
            assert lost_keys(old, new) == [], (release, name)
            if release == LATEST:
                assert codes(old) - codes(new) == set(), name
                assert outcomes(without_added_cases(new)) == outcomes(old), name
        elif name.endswith(".xml") and name in files_of(release):
            old_cases, old_properties = read_junit(files_of(release)[name])
            new_cases, new_properties = read_junit(path.read_bytes())
            assert old_properties - new_properties == set(), (release, name)
            if release == LATEST:
                assert {k: v for k, v in new_cases.items() if not _is_added(k)} == old_cases, name


def compare_folder(prefix, folder):
    """The same for each JSON and JUnit file whose recorded name starts with `prefix`."""
    names = [name for name in files_of(LATEST) if name.startswith(prefix)]
    stored = [name for name in names if name.endswith((".json", ".xml"))]
    assert stored
    for name in stored:
        compare_file(name, folder / Path(name).relative_to(prefix.rpartition("/")[0]))


def without_added_cases(value):
    """Leaves out each item of a list that is about a case which the releases did not have."""
    if isinstance(value, dict):
        return {key: without_added_cases(member) for key, member in value.items()}
    if not isinstance(value, list):
        return value
    members = map(without_added_cases, value)
    return [member for member in members if not _is_added(member)]


def _is_added(item):
    return any(case in str(item) for case in _ADDED_CASES)


def _as_released(ran):
    """The verdict, without the results of the added cases."""
    results = ran.results("test") + ran.results("bench") if ran.json.get("out") else []
    added = Counter(each["status"] for each in results if _is_added(each["check"]))
    added["cases"] = added.total()
    return without_added_cases(ran.json) | {name: ran.json[name] - added[name] for name in COUNTS}


def summary(verdict):
    reasons = sorted((each["code"], each["blames_change"]) for each in verdict["reasons"])
    counts = {name: verdict[name] for name in COUNTS}
    return {"verdict": verdict["verdict"], "reasons": reasons, "tests": verdict["tests"], **counts}


def identity(check):
    return tuple((key, value) for key, value in sorted(check.items()) if value is not None)


def outcomes(document):
    results = document.get("results", [])
    return {identity(each["check"]): (each["status"], _steady(each["code"])) for each in results}


def codes(document):
    """Each word that a script may act on, with the path of its key."""
    return {
        (path, _steady(value))
        for path, value in _walk(document)
        if path.rpartition(".")[2] in _CODED_KEYS and isinstance(value, str) and " " not in value
    }


def lost_keys(old, new):
    """The paths of `old` that `new` lacks, or has with another type. A null may become a value."""
    ours = _types(new)
    return [
        f"{path}: was {sorted(types)}, is {sorted(ours.get(path, ['absent']))}"
        for path, types in _types(old).items()
        if path not in ours or not types - {"null"} <= ours[path]
    ]


def upgraded(plan, builder="ubuntu-24.04"):
    """A plan or its matrices, with the default builder and the job names that the changelog has."""
    text = json.dumps(plan).replace('"ubuntu-latest"', f'"{builder}"')
    return json.loads(re.sub(r"project\+\d+", "project", text))


def lost_values(old, new, path=""):
    """The paths at which `new` differs from `old`. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        absent = [f"{path}.{key}" for key in old if key not in new]
        pairs = [(old[key], new[key], f"{path}.{key}") for key in old if key in new]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        absent, pairs = [], [(old[i], new[i], f"{path}[{i}]") for i in range(len(old))]
    else:
        return [] if old == new else [path]
    return absent + [lost for pair in pairs for lost in lost_values(*pair)]


def read_junit(content):
    """Each case's id with its failure, error or skip, and the names of the suite's properties."""
    root = ElementTree.fromstring(content)
    cases = {
        (case.get("classname"), case.get("name")): [
            child.tag for child in case if child.tag in ("failure", "error", "skipped")
        ]
        for case in root.iter("testcase")
    }
    return cases, {each.get("name") for each in root.iter("property")}


def _steady(code):
    """Whether a library had to be compiled depends on what ran before."""
    return "compiled" if code == "cached" else code


def _walk(value, path=""):
    yield path, value
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _walk(member, f"{path}.{key}")
    elif isinstance(value, list):
        for member in value:
            yield from _walk(member, f"{path}[]")


def _types(document):
    names = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    types = defaultdict(set)
    for path, value in _walk(document):
        types[path].add(names.get(type(value), "number"))
    return dict(types)
