"""Whether a change takes a pin from somewhere else. It needs no network, and comes first."""

from harness.config.pins import GitPin, Pin
from harness.pins.change import Change, Finding, block
from harness.system.text import without_credentials
from harness.system.urls import canonical


def same_url(change: Change) -> Finding:
    head, base = change.head, change.base
    if base:
        for (old, was), (new, now) in zip(_addresses(base), _addresses(head), strict=True):
            if old != new:
                return block("url-changed", f"its upstream changed from {was} to {now}")
    (declared, shown), (held, held_shown) = _addresses(head)
    if declared != held:
        message = f"it is verified against {shown}, but the repository takes it from {held_shown}"
        return Finding("passed", "another-url", message)
    if not base:
        return Finding("skipped", "no-base", "base has no such pin to compare with")
    return Finding("passed", "same-url", shown)


def _addresses(pin: Pin) -> list[tuple[str, str]]:
    """Ours and the repository's own, each to compare and to show."""
    if not isinstance(pin, GitPin):
        return [(f"package {pin.project}", f"the package {pin.project}")] * 2
    return [
        (canonical(url), without_credentials(url)) for url in (pin.url, pin.held_url or pin.url)
    ]
