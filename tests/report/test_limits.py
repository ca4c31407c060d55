import re

import pytest

from tests.support import reports


def accounted_for(text, shown):
    cut = re.findall(r"and ([\d,]+) more", text)
    return len(re.findall(shown, text)) + sum(int(each.replace(",", "")) for each in cut)


@pytest.mark.parametrize(
    "run", [reports.many_failures_in_one_file, reports.many_failures_in_many_files]
)
def test_ten_thousand_failures_fit_and_what_is_cut_is_counted(run, github, tmp_path):
    shown = reports.show(reports.made(run, tmp_path), github, tmp_path)

    assert len(shown.comment.encode()) <= 65_536
    assert len(shown.summary.encode()) <= 1 << 20
    assert len(shown.annotations) == 10
    assert max(map(len, shown.annotations)) <= 4096
    assert len(shown.terminal.splitlines()) < 500
    page = shown.page.read_text()
    assert len(page) < 2 << 20
    for text in (shown.comment, shown.summary, shown.terminal, "\n".join(shown.annotations), page):
        assert accounted_for(text, r"test_\d+\[") == 10_000
    assert "10,000 tests failed" in shown.comment
