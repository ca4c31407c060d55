import base64
import socket

import pytest

from harness.config.pins import ReleasePin
from harness.errors import InputError, UnavailableError
from harness.fetch.fetcher import Fetcher
from harness.upstream.pip_settings import read_pip_settings
from tests.support.index import tarball, wheel

FILES = {"include/a.h": "one"}


@pytest.fixture
def fetch(cache):
    def fetch_release(version, sha256, subdir="."):
        pin = ReleasePin(
            name="tiny",
            origin="pins/tiny.yaml:3",
            subdir=subdir,
            project="tiny",
            version=version,
            sha256=sha256,
        )
        return Fetcher(cache, offline=False).fetch(pin)

    return fetch_release


@pytest.mark.parametrize("speaks_json", [False, True])
@pytest.mark.parametrize("lists_hashes", [False, True])
def test_release_is_downloaded_once(index, fetch, speaks_json, lists_hashes):
    index.speaks_json, index.lists_hashes = speaks_json, lists_hashes
    index.release("0.9", {"include/a.h": "old"})
    sha256 = index.release("1.0", FILES)
    for _ in range(2):
        assert (fetch("1.0", sha256, "include").tree / "a.h").read_text() == "one"
    assert index.downloads == ["tiny-1.0-py3-none-any.whl"]


def test_the_hash_picks_among_a_releases_files_and_no_setup_py_runs(index, fetch):
    index.release("1.0", FILES)
    sha256 = index.add("tiny-1.0.tar.gz", tarball(("tiny-1.0/setup.py", b"raise SystemExit(1)")))
    assert [path.name for path in fetch("1.0", sha256).tree.iterdir()] == ["setup.py"]


def test_version_named_alone_gets_the_kind_of_file_that_was_pinned(index, cache):
    pinned = index.add("tiny-1.0.tar.gz", tarball(("tiny-1.0/a.h", b"1")))
    wanted = index.add("tiny-2.0.tar.gz", tarball(("tiny-2.0/a.h", b"2")))
    index.release("2.0", FILES)
    pin = ReleasePin(name="tiny", origin="", project="tiny", version="1.0", sha256=pinned)
    pin = pin.moved_to("2.0", "--pin")
    for offline in (False, True):
        assert Fetcher(cache, offline).fetch(pin).resolved.sha256 == wanted


@pytest.mark.parametrize("lists_hashes", [False, True])
def test_wrong_sha256_is_refused_with_the_right_one(index, fetch, cache, lists_hashes):
    index.lists_hashes = lists_hashes
    right = index.release("1.0", FILES)
    fetch("1.0", right)
    with pytest.raises(InputError, match=f"pins/tiny.yaml:3: .* has {right}"):
        fetch("1.0", "0" * 64)
    assert len(cache.entries("sources")) == 1


@pytest.mark.parametrize("fault", [500, 429, "cut", "garble"])
def test_passing_fault_is_retried_and_a_lasting_one_blames_nobody(index, fetch, cache, fault):
    sha256 = index.release("1.0", FILES)
    index.faults = [fault] * 3
    with pytest.raises(UnavailableError, match="could not download"):
        fetch("1.0", sha256)
    assert cache.entries("sources") == []
    assert (fetch("1.0", sha256).tree / "include/a.h").read_text() == "one"


def test_unknown_version_and_subdir_are_bad_pins(index, fetch):
    sha256 = index.release("1.0", FILES)
    with pytest.raises(InputError, match=r"no tiny 1.1. The newest are 1.0"):
        fetch("1.1", None)
    with pytest.raises(InputError, match="no folder 'src'"):
        fetch("1.0", sha256, "src")


def test_dead_index_matters_only_if_no_other_has_the_file(index, fetch, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}/simple")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index.url)
        assert fetch("1.0", index.release("1.0", FILES)).resolved.revision == "1.0"
        with pytest.raises(UnavailableError, match="could not read"):
            fetch("1.1", None)


def test_credentials_are_sent_and_never_shown(index, fetch, monkeypatch, capsys):
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("://", "://user:secret@"))
    index.authorization = "Basic " + base64.b64encode(b"user:secret").decode()
    fetch("1.0", index.release("1.0", FILES))
    index.authorization = "Basic other"
    with pytest.raises(UnavailableError, match="HTTP 401") as raised:
        fetch("2.0", None)
    assert "secret" not in raised.value.message + capsys.readouterr().err


def test_find_links_needs_no_index(fetch, tmp_path, monkeypatch):
    (tmp_path / "tiny-1.0-py3-none-any.whl").write_bytes(wheel(FILES))
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert (fetch("1.0", None).tree / "include/a.h").read_text() == "one"


def test_pips_variables_outrank_its_file(tmp_path, monkeypatch):
    file = tmp_path / "pip.conf"
    file.write_text("[global]\nindex-url = a\nretries = 2\nextra_index_url =\n b\n c\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(file))
    monkeypatch.setenv("PIP_RETRIES", "7")
    settings = read_pip_settings()
    assert (settings.index_url, settings.extra_index_urls, settings.retries) == ("a", ["b", "c"], 7)
