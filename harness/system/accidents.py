"""Recognises error messages that mean this machine failed, and say nothing about the change."""

import re

from harness.system.text import one_line

_NETWORK = r"""(?x)
      Could\ not\ resolve\ (?:host|proxy) | failure\ in\ name\ resolution
    | Name\ or\ service\ not\ known | unable\ to\ resolve\ host | Network\ is\ unreachable
    | Failed\ to\ connect\ to | Failed\ to\ establish\ a\ new\ connection | No\ route\ to\ host
    | Connection\ (?:refused|timed\ out|reset\ by\ peer|aborted|broken) | Read\ timed\ out
    | Remote\ end\ closed\ connection | remote\ end\ hung\ up | IncompleteRead | RPC\ failed
    | Max\ retries\ exceeded | Timeout\ was\ reached | Couldn't\ (?:resolve|connect\ to)
    | curl:\ \((?!22\))\d+\) | could\ not\ read\ Username
    # A 404 is left out: a pin may well name a file that does not exist.
    | (?:returned\ error:|HTTP(?:/[\d.]+|\ [Ee]rror|\ status)?:?|ERROR)\ (?:40[1378]|429|5\d\d)\b
    | \b(?:40[1378]|429|5\d\d)\ (?:Client|Server)\ Error | too\ many\ 5\d\d\ error
    | Service\ (?:Temporarily\ )?Unavailable | Bad\ Gateway | Gateway\ Time-?out
    | Too\ Many\ Requests | urlopen\ error | early\ EOF | CERTIFICATE_VERIFY_FAILED
    | SSL(?:EOF)?Error | SSL\ (?:certificate\ problem|connect\ error) | gnutls_handshake
    | certificate\ verify\ failed | ContentTooShortError | Failed\ to\ clone\ repository
    | (?:gzip|xz):.{0,80}[Uu]nexpected\ end\ of | Unexpected\ EOF\ in\ archive
    | from\ versions:\ none  # pip prints only this when an index does not answer.
    """
_GPU = r"""(?x)
      No\ (?:CUDA|HIP)\ GPUs\ are\ available | no\ (?:CUDA|ROCm)-capable\ device
    | Found\ no\ NVIDIA\ driver | CUDA\ driver\ (?:version\ is\ insufficient|initialization\ failed)
    | (?:cuda|hip)ErrorNoDevice | CUDA_ERROR_NO_DEVICE | is/are\ busy\ or\ unavailable
    | uncorrectable\ ECC\ error | GPU\ is\ lost
    """
# A test's reason for skipping when there is no GPU at all, rather than too few or the wrong kind.
SKIP_FOR_A_GPU = r"""(?ix)
      \b(?:cuda|gpus?|hip|rocm)\ (?:is\ |are\ )?(?:not\ |un)(?:available|found)
    | \b(?:no|requires?|needs?)\ (?:an?\ )?(?:cuda|gpu|hip|rocm)\b(?!\W{0,4}\d|\ with|\ graph)
    """


def network_failure(text: str) -> str | None:
    """Returns the line that reports a failed download, if there is one."""
    return _line_with(_NETWORK, text)


def lost_gpu(text: str) -> str | None:
    """Returns the line that reports a missing or unusable GPU, if there is one."""
    return _line_with(_GPU, text)


def _line_with(pattern: str, text: str) -> str | None:
    if not (match := re.search(pattern, text)):
        return None
    start = text.rfind("\n", 0, match.start()) + 1
    return one_line(text[start : match.end() + 400].partition("\n")[0])
