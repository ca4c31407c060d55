"""A seeded fault: a small edit of a sound kernel, and what the harness has to say about it."""

import re
from pathlib import Path
from typing import NamedTuple

import yaml


class Fault(NamedTuple):
    kind: str
    name: str
    subject: str  # What is built and tested.
    old: str
    new: str  # In it, @ stands for `old`.
    code: str
    says: str  # A regular expression for the smallest failing case, a space and its message.
    tier: str = "pr"
    file: str = ""
    which: int | str = 0  # Of the places that hold `old`, or "all".

    def edit(self, text):
        parts, new = text.split(self.old), self.new.replace("@", self.old)
        split = 1 if self.which == "all" else self.which + 1
        assert len(parts) > split, f"{self.name} no longer fits its source"
        if self.which == "all":
            return new.join(parts)
        return self.old.join(parts[:split]) + new + self.old.join(parts[split:])

    def finding(self, results, kernel):
        """The code and the words of its first failure."""
        failed = [r for r in results if (r["status"], r["check"]["kernel"]) == ("failed", kernel)]
        for result in failed:
            if smallest := result.get("figures", {}).get("smallest"):
                return result["code"], f"{smallest['case']} {smallest['message']}"
        return next(((r["code"], f"{r['check']['case']} {r['message']}") for r in failed), None)

    def is_diagnosed(self, finding):
        return bool(finding and finding[0] == self.code and re.search(self.says, finding[1]))


def read_faults(name):
    kinds = yaml.safe_load(Path(__file__).with_name(name).read_text())
    return [Fault(kind, name, **keys) for kind in kinds for name, keys in kinds[kind].items()]
