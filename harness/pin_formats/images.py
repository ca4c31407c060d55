"""Reads a compiler's version out of the name of a container image."""

import re

from harness.pin_formats.entry import Entry, Traced

_VERSION = r"(?P<version>\d+\.\d+(?:\.\d+)?)(?![\d.])"
_REGISTRY = r"(?:[\w.:-]+/)*"
# The vendors' own images, whose tags start with the version.
_OF_VENDORS = {
    "cuda": re.compile(rf"{_REGISTRY}nvidia/cuda:{_VERSION}"),
    "rocm": re.compile(rf"{_REGISTRY}rocm/(?:dev-[\w.-]+|rocm-terminal):{_VERSION}"),
}
# Such as pytorch/pytorch:2.9.0-cuda13.0-cudnn9-devel.
_IN_A_TAG = re.compile(rf"{_REGISTRY}[\w.-]+:(?:[\w.-]*[_-])?(?P<compiler>cuda|rocm)-?{_VERSION}")


def image_entry(image: Traced, offset: int) -> Entry | None:
    """Returns None if the image's name does not say which compiler the image has."""
    for compiler, pattern in _OF_VENDORS.items():
        if match := pattern.match(image.text):
            refusal = "the image has a digest too" if "@" in image.text else ""
            return _entry(compiler, image.group(match, "version"), offset, refusal)
    if match := _IN_A_TAG.match(image.text):
        refusal = "this image may have no tag for the new release"
        return _entry(match["compiler"], image.group(match, "version"), offset, refusal)
    return None


def _entry(compiler: str, version: Traced | None, offset: int, refusal: str) -> Entry:
    return Entry(
        name=f"{compiler}-image",
        form="dockerfile",
        offset=offset,
        ref=version,
        compiler=compiler,
        refuses_bump=refusal and f"{refusal}. Edit the image's name by hand",
    )
