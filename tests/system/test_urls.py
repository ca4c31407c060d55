import pytest

from harness.system.secrets import without_credentials
from harness.system.urls import canonical, check_url, relative_to_remote, web_page


@pytest.mark.parametrize(
    "url",
    [
        "https://github.com/ROCm/Lib",
        "https://user:secret@GitHub.com:443/rocm/lib.git/",
        "git@github.com:ROCm/lib.git",
        "ssh://git@github.com:22/rocm/lib",
    ],
)
def test_spellings_of_one_repository(url):
    assert canonical(url) == "github.com/rocm/lib"
    assert web_page(url).lower().replace(":443", "") == "https://github.com/rocm/lib"


@pytest.mark.parametrize(
    "url",
    [
        "https://github.com/fork/lib",
        "https://github.com@example.org/rocm/lib",
        "https://example.org#@github.com/rocm/lib",
        "https://example.org?@github.com/rocm/lib",
        "example.org:x@github.com:rocm/lib",
        "https://github.com:8443/rocm/lib",
        "https://github.com/rocm/lib/../../fork/lib",
        "https://github.com/fork/lib?/../../rocm/lib",
        "github.com/rocm/lib",
    ],
)
def test_lookalikes_are_other_repositories(url):
    assert canonical(url) != canonical("https://github.com/rocm/lib")


@pytest.mark.parametrize(
    "url",
    [
        "ext::sh",
        "fd::3",
        "::x",
        "hg://a/b",
        "-u",
        "ssh://-oProxyCommand=x/a",
        "a@-b:c",
        "git://example.org%2f@github.com/a",
        "ssh://[example.org]@github.com/a",
        "a\nb",
        " ",
    ],
)
def test_options_and_helpers_are_refused(url):
    with pytest.raises(ValueError, match="expected a path, or a URL"):
        check_url(url)


@pytest.mark.parametrize(
    ("url", "remote", "expected"),
    [
        ("../lib.git", "https://host/org/app.git", "https://host/org/lib.git"),
        ("../../other/lib", "git@host:org/app", "git@host:other/lib"),
        ("./lib", "/srv/app/", "/srv/app/lib"),
    ],
)
def test_relative_submodule_url(url, remote, expected):
    assert relative_to_remote(url, remote) == expected


def test_password_with_a_slash_is_hidden_and_a_port_is_no_password():
    assert without_credentials("http://bot:hun/ter2@host/up") == "http://host/up"
    assert without_credentials("git+http://host:80/up@v1") == "git+http://host:80/up@v1"


def test_credentials_are_hidden_wherever_a_url_keeps_them():
    text = "https://a:p@ss@host/x.zip?ref=v1&private_token=s3 and ssh://git@host/y"
    assert (
        without_credentials(text) == "https://host/x.zip?ref=v1&private_token=*** and ssh://host/y"
    )
