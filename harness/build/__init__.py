"""The build stage: from a kernel's description and its pinned trees to a shared library."""
