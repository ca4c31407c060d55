"""A pin as `pins list` shows it."""

from msgspec import Struct

from harness.config.pin_file import PinFile
from harness.config.pins import GitPin, Pin
from harness.system.secrets import without_credentials


class Listed(Struct, frozen=True, kw_only=True):
    name: str
    url: str | None
    package: str | None
    ref: str
    file: str
    form: str  # "pin", if the value is in pins/NAME.yaml.
    track: str | None


def listed(pin: Pin, pin_file: PinFile) -> Listed:
    return Listed(
        name=pin.name,
        url=without_credentials(pin.url) if isinstance(pin, GitPin) else None,
        package=None if isinstance(pin, GitPin) else pin.project,
        ref=pin.revision,
        file=pin.holder.file if pin.holder else pin_file.document.label,
        form=pin.holder.form if pin.holder else "pin",
        track=pin.policy.track,
    )
