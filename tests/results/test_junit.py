from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.results.checks import Check, Result
from harness.results.junit import to_junit

CHECK = Check("test", "k", "cpu", "i", "c")


def case_of(result):
    return ElementTree.fromstring(to_junit("suite", [result], {"a": result.message})).find(
        "*/testcase"
    )


@pytest.mark.parametrize(
    ("status", "child"),
    [
        ("passed", "system-out"),
        ("failed", "failure"),
        ("incomplete", "error"),
        ("known", "skipped"),
        ("skipped", "skipped"),
    ],
)
def test_status_shows_even_without_a_message(status, child):
    case = case_of(Result(CHECK, status, "code"))
    assert (case.get("classname"), case.get("name")) == ("test.k.cpu.i", "c")
    assert [element.tag for element in case] == [child]


def test_markup_stays_text_and_colours_go():
    result = Result(CHECK, "failed", "code", "]]></failure> &amp; \x1b[31mred\x1b[0m\0")
    assert case_of(result)[0].get("message") == "]]></failure> &amp; red\\x00"


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_leaves_a_failure_a_failure(text):
    assert case_of(Result(CHECK, "failed", "code", text, text))[0].tag == "failure"
