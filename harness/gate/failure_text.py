"""Compares the failure messages of another tool: did both sides fail alike, and as badly?"""

import math
import re

from harness.gate.junit_file import MESSAGE_LENGTH, JunitFailure
from harness.results.known import Failure, is_known, without_incidentals

# The patterns are left uncompiled, because most runs never use them.

# How many words to compare, by tool. Long messages are cut at a different word on each side.
_MOST_WORDS = {"pytest": 200, "ctest": 30, "": 40}
_NUMBER = r"(?<![\w.])[-+]?(?:(?:\d++(?:\.\d*+)?|\.\d++)(?:e[-+]?\d++)?|nan|inf(?:inity)?)(?!\w)"
_NUMBERS = rf"(?i){_NUMBER}"
_NOT_FINITE = r"(?i)\b(?:nan|inf|infinity)\b"
# Text that differs between two runs of the same failure, besides line numbers and addresses.
_INCIDENTAL = r"""(?imx)
      \bat\ index\ \([\d,\ ]*\) | \b(?:index|position|offset|element)\ \d+
    | ^.*\brelative\ diff.*$  # Near zero, any error is relatively huge.
    | \(\d[\d.]*%\)
    | \b\d{4}-\d\d-\d\d\S* | \b\d\d?:\d\d:\d\d\S*
    | (?<![\w.])\d[\d.]*+\ ?(?:[mun]?s|secs?|seconds|[KMG]i?B)\b
    | \b(?:pid|process|thread|port|seed|rank|gpu|cuda)\W{1,3}\d+ | ==\d+==
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b
    | (?<![\w.])(?=\d*+[a-f])(?=[a-f]*+\d)[0-9a-f]{7,}+\b(?![-+]\d)  # A hash, and not 1234567e-9.
    | \bversion\W{1,3}\S+ | (?<![\w.])v?\d++\.\d++\.\d\S*  # A bump changes these.
    | /tmp/\S* | \btmp\w{6,}
    | (?<![\w.~/-])(?:[\w.~-]*/)++  # A file's folder, which may be another checkout.
    | ^[ \t]++(?:at\ |File\ ").*$  # A stack's frames.
    """
_ELISION = r"(?<!\S)\S*?\.\.\.\S*"  # pytest cuts through the middle of a number.
# The lines with which pytest explains a failed assertion.
_EXPLANATION = r"(?m)^[ \t]*+(?:[-+?] |Use -v|Full diff).*$"
_CODE = r"(?i)\b(?:code|status|signal|errno|error|returned)[ :=#]{1,3}(-?\d+)\b(?!\.\d)"
_ERROR = rf"""(?ix)
      (?:mismatch|\bdiff|_diff|\b(?:max|mean|abs|rms|l2)\w*[ _]err)[^\d\n]{{0,40}}?({_NUMBER})
    | ({_NUMBER})(?:\ ?(?:of|/)\ ?\d+)?(?:\ \w+){{0,2}}?\ (?:mismatch|differ|wrong|incorrect|bad)
    """
# A number, bare or wrapped: 0.5, or tensor(0.5, device='cpu').
_OPERAND = rf"(?:(?<![\w.])[\w.]++\()?({_NUMBER})(?:(?:, [^)]*)?\))?"
_UPPER_BOUND = rf"(?i)assert {_OPERAND} <=? "
_UNITTEST_BOUND = rf"(?i){_OPERAND} not less than"
_UNITTEST_COMPARISON = rf"(?i){_OPERAND} (?:not greater than(?: or equal to)?|!=) {_OPERAND}"
_COMPARISON = rf"(?i)assert {_OPERAND} (?:==|>=?) {_OPERAND}"


def fails_alike(head: JunitFailure, base: JunitFailure) -> bool:
    if head == base:
        return True
    if head.statement and base.statement and head.statement != base.statement:
        return False
    has_details = bool(head.detail and base.detail)  # Late failures are stored without it.
    return is_known(_as_failure(head, has_details), _as_failure(base, has_details))


def is_silent(fault: JunitFailure) -> bool:
    """Whether CTest gave no message. Older releases give none for an exit, crash or timeout."""
    return fault.tool == "ctest" and not fault.message


def _as_failure(fault: JunitFailure, with_detail: bool) -> Failure:
    text = _text_of(fault, with_detail)
    not_finite = len(re.findall(_NOT_FINITE, text))
    prose = re.sub(_NUMBERS, "", re.sub(_EXPLANATION, "", text))
    if fault.tool == "pytest" and (elision := re.search(_ELISION, prose)):
        prose = prose[: elision.start()]
    words = re.findall(r"[^\W\d]\w+", prose)
    # The end of a program's output has its summary, unless it crashed.
    most = _MOST_WORDS[fault.tool if fault.output else ""]
    words = words[-most:] if fault.tool == "ctest" else words[:most]
    ending = fault.message if fault.tool == "ctest" else ""

    errors, rest = _errors_in(re.sub(_ELISION, " ", text))
    # Once the size of the error is known, the later lines would only add noise.
    rest = rest.partition("\n")[0] if errors else rest
    figures = re.findall(_NUMBERS, rest)
    # Whole numbers in the first line name the case or the shape, so they must match exactly.
    lead = "" if fault.tool == "ctest" else rest.partition("\n")[0]
    sizes = filter(str.isdigit, re.findall(_NUMBERS, lead))
    cause = " ".join([fault.kind, ending, *words, *re.findall(_CODE, text), *sizes])
    measures = {f"error {number}": error for number, error in enumerate(errors)}
    return Failure(cause, measures | {"not finite": not_finite}, list(map(_value, figures)))


def _text_of(fault: JunitFailure, with_detail: bool) -> str:
    message = fault.message
    if len(message) == MESSAGE_LENGTH:
        message = message.rpartition(" ")[0]
    if fault.tool == "pytest":  # pytest's detail is mostly the test's source.
        parts = [(with_detail and fault.output) or message or fault.detail]
    else:
        parts = [message, fault.detail.replace(message, "", 1) if with_detail else "", fault.output]
    return without_incidentals(re.sub(_INCIDENTAL, "", "\n".join(filter(None, parts)))).strip()


def _errors_in(text: str) -> tuple[list[float], str]:
    """Returns the numbers that measure an error (larger is worse), and the text without them."""
    errors = []

    def take(match: re.Match[str]) -> str:
        first, *other = (_value(number) for number in match.groups() if number)
        error = abs(first - sum(other))
        errors.append(math.inf if math.isnan(error) else error)
        return ""

    for pattern in (_UPPER_BOUND, _COMPARISON, _UNITTEST_BOUND, _UNITTEST_COMPARISON, _ERROR):
        text = re.sub(pattern, take, text)
    return errors, text


def _value(number: str) -> float:
    return math.inf if re.search(_NOT_FINITE, number) else float(number)
