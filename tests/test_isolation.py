"""No run of the tests changes the verdict of the next, or of the user's own checks."""

import pytest

from tests.support.caches import borrowing_from


def test_tags_are_forgotten_between_tests_and_downloads_are_kept(project, upstream, cache):
    project.pin_in_cmake("v1.0")
    project.commit()

    for _ in range(2):
        upstream.git("tag", "--force", "v1.0", commit := upstream.commit(day="2025-01-01"))
        with borrowing_from(cache) as own:
            assert project.verify(KERNEL_HARNESS_CACHE=str(own.root)).code == 0
            assert project.build(KERNEL_HARNESS_CACHE=str(own.root)).code == 0
        assert cache.path("sources", f"git-{commit}").is_dir()

    assert not [section for section in ("notes", "histories", "runs") if cache.entries(section)]
    assert not own.root.exists()


@pytest.mark.upstream
def test_one_that_downloads_has_a_cache_of_its_own(cache):
    assert cache.path("sources").is_symlink()
    assert not cache.path("notes").exists()
