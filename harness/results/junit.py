"""Results as JUnit XML."""

from collections.abc import Mapping, Sequence

import junit_xml

from harness.results.checks import Result
from harness.system.text import printable


def to_junit(name: str, results: Sequence[Result], properties: Mapping[str, str]) -> bytes:
    tidy = {key: printable(value) for key, value in properties.items()}
    suite = junit_xml.TestSuite(name, [_case(result) for result in results], properties=tidy)
    document: str = junit_xml.to_xml_report_string([suite], prettyprint=False, encoding="utf-8")
    return b'<?xml version="1.0" encoding="utf-8"?>\n' + document.encode() + b"\n"


def _case(result: Result) -> junit_xml.TestCase:
    check = result.check
    classname = ".".join(filter(None, (check.report, check.instance or check.pin)))
    name = check.case or check.rule or check.side or check.stage
    name += f" ({check.side})" if check.case and check.side else ""
    case = junit_xml.TestCase(name, classname, elapsed_sec=result.seconds)
    # With an empty message, junit-xml would write a failure as a pass.
    message, detail = printable(result.message) or result.code, printable(result.detail) or None
    match result.status:
        case "passed":
            case.stdout = message
        case "failed":
            case.add_failure_info(message, detail, result.code)
        case "incomplete":
            case.add_error_info(message, detail, result.code)
        case "known" | "skipped":
            case.add_skipped_info(f"{result.status}: {message}", detail)
    return case
