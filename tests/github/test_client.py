import time

import pytest

from harness.errors import UnavailableError
from harness.github import client
from tests.support.command import harness
from tests.support.github import BOT, TOKEN
from tests.support.junit import FAIL, suite

STRANGER = {"login": "stranger", "type": "User"}


@pytest.fixture
def api(github, monkeypatch):
    for name, value in github.variables.items():
        monkeypatch.setenv(name, value)
    return client.GitHub()


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(client.time, "sleep", (seconds := []).append)
    return seconds


@pytest.mark.parametrize("user", [BOT, {"login": "maintainer", "type": "User"}])
def test_own_comment_is_found_on_the_third_page_and_a_strangers_is_left(api, github, user):
    github.user = user
    for _ in range(230):
        github.add_comment("<!-- m -->\nforged", STRANGER)
    api.put_comment(1, "<!-- m -->", "first", create=True)
    github.calls.clear()

    api.put_comment(1, "<!-- m -->", "second", create=True)

    assert [c["body"][11:] for c in github.comments] == ["forged"] * 230 + ["second"]
    assert github.calls == ["GET /issues/1/comments"] * 3 + [
        "GET /user",
        "PATCH /issues/comments/230",
    ]


def test_token_does_not_follow_a_page_to_another_server(api, github, forge):
    github.comments, github.next_page_at = [github.add_comment("", BOT)] * 101, forge.address
    with pytest.raises(UnavailableError, match="lead elsewhere"):
        api.put_comment(1, "m", "text", create=True)
    assert forge.requests == []


def test_rate_limits_are_waited_out(api, github, waits):
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 100)}
    github.interruptions = [
        (403, {}, "You have exceeded a secondary rate limit"),
        (403, spent, "API rate limit exceeded"),
        (502, {}, ""),
        None,
        (429, {"retry-after": "7"}, ""),
    ]
    api.put_comment(1, "m", "text", create=True)
    assert (waits, len(github.comments)) == ([60, pytest.approx(95, abs=6), 4, 7], 1)


@pytest.mark.parametrize(
    ("interruptions", "calls"),
    [
        ([(429, {"retry-after": "1"}, "")] * 9, 4),
        ([(403, {"retry-after": "3000"}, "")], 1),
        ([None, (502, {}, "")], 2),  # The comment may have been made.
    ],
)
def test_giving_up(api, github, waits, interruptions, calls):
    github.interruptions = interruptions
    with pytest.raises(client.RefusedError):
        api.put_comment(1, "m", "text", create=True)
    assert len(github.calls) == calls


def test_pull_request_that_appeared_meanwhile_is_updated(api, github, project):
    github.host(project)
    assert api.put_pull("main", "other", "Old", "")[1]
    github.unlisted = 1
    pull, is_new = api.put_pull("main", "other", "New", "")
    assert (pull.number, pull.title, is_new, len(github.pulls)) == (1, "New", False, 1)


def test_read_only_token_costs_the_comment_alone(github, tmp_path):
    github.is_read_only = True
    (report := tmp_path / "junit.xml").write_text(suite(a=FAIL))
    ran = harness("report", report, "--comment=1", **github.variables)
    assert (ran.code, github.comments, len(github.calls)) == (0, [], 2)
    assert "403: Resource not accessible by integration" in ran.err
    assert TOKEN not in ran.out + ran.err
