"""Finds the waivers that should go. Pure."""

import datetime
from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness.results.checks import Grant, Result
from harness.results.verdict import Note


def audit(
    grants: Sequence[Grant], results: Sequence[Result], today: datetime.date
) -> Iterator[Note]:
    """A waiver is unused only if what it covers was checked, and needs none."""
    judged = defaultdict(list)
    for result in results if grants else ():
        if result.status in ("passed", "known", "failed"):
            for name in {result.check.label, result.check.where}:
                judged[result.check.stage, name].append(result)
    for grant in grants:
        covered = [result for name in grant.covers for result in judged[grant.stage, name]]
        citation = f"until {grant.expires}: {grant.reason}"  # Every stage quotes it so.
        if grant.expires < today:
            yield expired(grant.subject, grant.expires, grant.reason)
        elif covered and not any(
            r.status == "failed" or citation in r.message or citation in r.detail for r in covered
        ):
            yield unused(grant.subject, grant.expires, grant.reason)


def expired(subject: str, day: datetime.date, reason: str) -> Note:
    return Note("waiver-expired", f"the waiver of {subject} expired on {day}: {reason}")


def unused(subject: str, day: datetime.date, reason: str) -> Note:
    message = f"the waiver of {subject} excused nothing, and holds until {day}: {reason}"
    return Note("waiver-unused", message)
