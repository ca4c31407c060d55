"""A credit as text for a NOTICE file, or as BibTeX."""

import re

from harness.config.pins import short
from harness.pins.citation import Credit

_TEX = {
    **{character: f"\\{character}" for character in "&%$#_"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    # BibTeX counts braces even behind a backslash.
    "{": r"\textbraceleft{}",
    "}": r"\textbraceright{}",
}


def as_text(credit: Credit) -> str:
    cited = credit.citation
    authors = ", ".join(" ".join(filter(None, (a.given, a.family))) for a in cited.authors)
    doi = cited.doi and f"doi:{cited.doi}"
    reference = ". ".join(
        filter(None, (authors, cited.title, cited.journal, cited.year, doi, cited.url))
    )
    heading = f"{credit.name} {short(credit.revision)}"
    lines = [heading, "=" * len(heading), f"From: {credit.upstream}"]
    lines += [f"Licence: {credit.spdx}"] * bool(credit.spdx)
    lines += [f"Cite as: {reference}", *credit.remarks]
    for path, text in credit.licences.items():
        lines += ["", f"--- {path}", "", text.strip("\n")]
    return "\n".join(lines)


def as_bibtex(credit: Credit) -> str:
    cited = credit.citation
    names = (
        f"{_tex(a.family)}, {_tex(a.given)}" if a.given else f"{{{_tex(a.family)}}}"
        for a in cited.authors
    )
    fields = {
        "title": f"{{{_tex(cited.title)}}}",
        "author": " and ".join(names),
        "journal": _tex(cited.journal),
        "year": _tex(cited.year),
        "version": _tex(short(credit.revision)),
        "license": _tex(credit.spdx),
        "doi": _verbatim(cited.doi),
        "url": _verbatim(cited.url),
    }
    body = "".join(f"  {key} = {{{value}}},\n" for key, value in fields.items() if value)
    return f"@{'article' if cited.journal else 'software'}{{{credit.name},\n{body}}}"


def _tex(text: str | None) -> str:
    return "".join(_TEX.get(character, character) for character in text or "")


def _verbatim(url: str | None) -> str:
    return re.sub(r"[{}\\\s]", lambda match: f"%{ord(match[0]):02X}", url or "")
