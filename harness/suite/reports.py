"""Turns base's and head's runs of a project's suite into results."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace as with_fields
from typing import NamedTuple

from msgspec.structs import replace

from harness.codes import Code
from harness.config.project_build import JUNIT_VARIABLE
from harness.errors import HarnessError
from harness.gate.failure_text import is_silent
from harness.gate.junit_file import JunitFailure, JunitFile
from harness.gate.suites import gist
from harness.results.checks import Check, Result
from harness.results.figures import SourceLine
from harness.results.known import AS_ON_BASE, without_incidentals
from harness.results.verdict import Verdict
from harness.system.accidents import SKIP_FOR_A_GPU, lost_gpu, network_failure
from harness.system.process import describe_exit
from harness.system.text import count, one_line

_MOST_LISTED = 200  # Failures that get a separate result. The summary's `tests` lists them all.
KILLED = (-9, 137)
_HIGHEST_TOOL_CODE = 125  # Higher exit codes come from the shell or from a signal.
_UNINFORMATIVE = ("", "Failed")  # CTest writes these for any failure.
_PYTEST_STOPPED = re.compile(r"stopping after \d+ failures")
_ONLY_IF_PASSED = re.compile(rf"(?:junit\S*[ =]\S*{JUNIT_VARIABLE})(?:[^\n;]|\\\n)*&&")
_CTEST_ENDING = re.compile(r"(?m)^\t *\d+ - (.+?) \(([^()]+)\)(?: {2,}.*| \w+)?$")


class SuiteReport(NamedTuple):
    """One run of one side."""

    files: Mapping[str, JunitFile]
    returncode: int | None  # None if it ran out of time.
    output: str

    @property
    def faults(self) -> dict[str, JunitFailure]:
        return {test: fault for file in self.files.values() for test, fault in file.faults.items()}

    @property
    def tests(self) -> set[str]:
        return {test for file in self.files.values() for test in (*file.states, *file.faults)}

    @property
    def is_whole(self) -> bool:
        """Whether the run wrote undamaged JUnit files that explain its exit code."""
        code, files = self.returncode, self.files.values()
        is_explained = code == 0 or bool(code and 0 < code <= _HIGHEST_TOOL_CODE and self.faults)
        return is_explained and bool(files) and not any(file.damage for file in files)

    @property
    def tests_run(self) -> set[str]:
        states = (each for file in self.files.values() for each in file.states.items())
        return {test for test, state in states if state != "skipped"}

    @property
    def is_sound(self) -> bool:
        """Whether the run can be a baseline. After an import error, pytest runs no test."""
        return self.is_whole and any("passed" in f.states.values() for f in self.files.values())

    @property
    def accident(self) -> HarnessError | None:
        """Returns an error if the run is not sound because it lacked a GPU or the network."""
        if self.is_sound:
            return None
        if line := lost_gpu(self.output):
            return HarnessError(Code.NO_GPU, f"the suite found no GPU: {line}")
        if line := network_failure(self.output):
            return HarnessError(Code.UNREACHABLE, f"the suite needs the network: {line}")
        return None

    def add_ctest_endings(self) -> None:
        """Fills in empty failure messages from CTest's summary, which says how each test ended."""
        endings = dict(_CTEST_ENDING.findall(self.output))
        for file in self.files.values():
            for test, fault in file.faults.items():
                if is_silent(fault):
                    fault.message = endings.get(test.partition("::")[2], "")

    def with_passes_of(self, other: "SuiteReport") -> "SuiteReport":
        """Adds the tests that pass in `other` and are missing from this report."""
        present, files = self.tests, dict(self.files)
        for name in files.keys() & other.files.keys():
            file, extra = files[name], other.files[name]
            passes = {t: s for t, s in extra.states.items() if s == "passed" and t not in present}
            sources = extra.sources | file.sources
            files[name] = with_fields(file, states=file.states | passes, sources=sources)
        return self._replace(files=files)

    def worded_differently(self, other: "SuiteReport", tests: Iterable[str]) -> list[str]:
        """Returns the tests whose failure text says nothing, or differs from that in `other`."""
        here, there = self.faults, other.faults
        texts = ((test, _failure_text(here[test]), _failure_text(there[test])) for test in tests)
        return [test for test, text, earlier in texts if text in _UNINFORMATIVE or text != earlier]

    def with_faults_of(self, again: "SuiteReport", tests: set[str]) -> "SuiteReport":
        """Adds the failures that `tests` had in the run `again`, in the same JUnit file."""
        files = {}
        for name, file in self.files.items():
            faults = again.files.get(name, again).faults  # A file's name may differ in each run.
            more = {test: faults[test] for test in tests if test in faults and test in file.states}
            files[name] = with_fields(file, faults=file.faults | more)
        return self._replace(files=files, returncode=self.returncode or again.returncode)


def results_of(
    run: Check, verdict: Verdict, head: SuiteReport, base: SuiteReport | None
) -> list[Result]:
    """Returns the run's summary, and then its tests' results. `verdict` ignores exit codes."""
    statuses = "passed", "failed", "known", "skipped"
    counts = {status: number for status in statuses if (number := getattr(verdict, status)) > 0}
    message = f"{count(verdict.cases, 'test')} ran"
    summary = _bad_ending(run, head, base) or Result.of(run, Code.RAN, message)
    doubts = [reason for reason in verdict.reasons if not reason.blames_change]
    if doubts and summary.status == "passed":
        subject = f"{one_line(doubts[0].test)}:" if doubts[0].test else "the suite's report"
        summary = Result(run, "incomplete", doubts[0].code, f"{subject} {doubts[0].finding}")
    summary = summary.with_figures(counts=counts, tests=verdict.tests)
    return [summary, *_test_results(run, verdict, head, summary)]


def lacked_a_gpu(head: SuiteReport) -> bool:
    """Whether most tests skipped for lack of a GPU, as they do with a CPU-only torch."""
    reasons = (each for file in head.files.values() for each in file.skip_reasons.items())
    skipped = sum(number for reason, number in reasons if re.search(SKIP_FOR_A_GPU, reason))
    return skipped > len(head.tests_run)


def why_stopped_early(command: str, head: SuiteReport) -> str | None:
    """Returns the part of the command that stopped the run at a failure, if there is one."""
    if not head.returncode or not head.faults:
        return None
    if _PYTEST_STOPPED.search(head.output):
        return "-x or --maxfail"
    if "--stop-on-failure" in command:
        return "--stop-on-failure"
    return "the && that follows the tests" if _ONLY_IF_PASSED.search(command) else None


def _bad_ending(run: Check, head: SuiteReport, base: SuiteReport | None) -> Result | None:
    """Returns a result if the run ended badly. A runner that dies may report no failed test."""
    code, tail = head.returncode, "\n".join(head.output.splitlines()[-12:])
    is_base_whole = bool(base and base.is_whole)
    if code in KILLED:
        return Result.of(run, Code.NO_WORKER, "the suite was killed, perhaps for lack of memory")
    if code is None:
        message = "the suite did not finish within `timeouts.suite`"
        if is_base_whole:
            return Result.of(run, Code.BAD_EXIT, f"{message} on head, but did on base")
        return Result.of(run, Code.TIMEOUT, message)
    if not head.files and code == 0:
        hint = f'With pytest, add --junitxml="${JUNIT_VARIABLE}"'
        message = f"the suite wrote no JUnit to ${JUNIT_VARIABLE}. {hint}"
        return Result.of(run, Code.NO_REPORT, message, tail)
    if code == 0 or (head.is_whole and not (base and _ends_worse(head, base))):
        return None
    what = "and its report does not say why" if head.files else "and wrote no JUnit"
    message = f"the suite ended with {describe_exit(code)}, {what}"
    if last_line := one_line(tail.strip().rpartition("\n")[2]):
        message += f": {last_line}"
    if is_base_whole:
        return Result.of(run, Code.BAD_EXIT, message, tail)
    return None if head.is_whole else Result(run, "incomplete", Code.BAD_EXIT, message, tail)


def _failure_text(fault: JunitFailure) -> str:
    return without_incidentals(fault.message + fault.detail + fault.output).strip()


def _ends_worse(head: SuiteReport, base: SuiteReport) -> bool:
    """Whether head has a higher exit code than base, and more failed tests do not explain it."""
    is_higher = 0 < (base.returncode or 0) < (head.returncode or 0)
    return is_higher and len(head.faults) <= len(base.faults)


def _test_results(
    run: Check, verdict: Verdict, head: SuiteReport, summary: Result
) -> Iterator[Result]:
    def of(name: str) -> Check:
        return replace(run, case=one_line(name))

    faults = head.faults
    blamed = [reason for reason in verdict.reasons if reason.blames_change]
    # If the run ended early, the tests that it did not reach have not vanished.
    if summary.code not in (Code.RAN, Code.MOSTLY_KNOWN, Code.TEST_FAILED):
        blamed = [reason for reason in blamed if reason.code == Code.TEST_FAILED]
    for reason in blamed[:_MOST_LISTED]:
        failure = Result.of(of(str(reason.test)), reason.code, reason.finding, reason.detail)
        yield failure.with_figures(source=SourceLine(reason.test, reason.file, reason.line))
    for test in verdict.tests.get("known", [])[:_MOST_LISTED]:
        yield Result.of(of(test), Code.KNOWN, gist(faults[test]) + AS_ON_BASE)
    for number, note in enumerate(note for note in verdict.notes if note.code != Code.KNOWN):
        name = f"({note.code} {number + 1}, {str(run.case).strip('()')})"
        yield Result(of(name), "passed", note.code, note.message, note.detail)
