"""The project that ships with the harness: its kernels, pins and demos, and its catalog."""

from pathlib import Path

from msgspec import Struct

from harness.config.annotations import Verbatim
from harness.config.document import Document
from harness.config.values import InnerPath, Name
from harness.platforms import TargetName
from harness.system.urls import repository_name

_PACKAGE = Path(__file__).parents[1]


class Vendor(Struct, frozen=True):
    target: TargetName  # Chosen if this machine has none of the vendor's GPUs.
    suffixes: tuple[Verbatim, ...]  # Of the files that may hold device code. The first is its own.
    headers: tuple[Verbatim, ...]
    words: tuple[Name, ...]


class KnownUpstream(Struct, frozen=True):
    vendor: Name | None = None
    repositories: tuple[Name, ...] = ()
    packages: dict[Name, InnerPath] = {}  # Where each package has the upstream's tree.
    landmark: InnerPath | None = None  # A file by which a copy of the tree is recognised.
    headers: tuple[Verbatim, ...] = ()

    def folder_in(self, url: str | None, package: str | None) -> str | None:
        """Returns where a repository or a package has this upstream's tree, if it has."""
        if package:
            return self.packages.get(package)
        return "." if url and repository_name(url) in self.repositories else None


class Catalog(Struct, frozen=True):
    vendors: dict[Name, Vendor]
    upstreams: dict[Name, KnownUpstream]

    def upstream_of(self, url: str | None, package: str | None) -> KnownUpstream | None:
        """Prefers the upstream that a package is, to one that the package only carries."""
        places = {name: each.folder_in(url, package) for name, each in self.upstreams.items()}
        found = sorted((len(folder), name) for name, folder in places.items() if folder)
        return self.upstreams[found[0][1]] if found else None


def bundled_root() -> Path:
    """A wheel carries the project inside the package. A checkout has it beside the package."""
    return _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


def read_catalog() -> Catalog:
    return Document(bundled_root() / "kernels/catalog.yaml", "catalog.yaml").read(Catalog)
