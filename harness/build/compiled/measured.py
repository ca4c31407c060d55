"""Runs a compiler, and appends its CPU seconds and its peak memory in KiB to a file.

It is run as a script, as `measured.py FILE COMMAND...`, and imports nothing from the harness.
"""

import os
import signal
import sys


def main() -> None:
    _, file, *command = sys.argv
    ignored_by_python = signal.SIGPIPE, signal.SIGXFSZ
    child = os.posix_spawnp(command[0], command, os.environ, setsigdef=ignored_by_python)
    _, status, usage = os.wait4(child, 0)
    if (code := os.waitstatus_to_exitcode(status)) < 0:  # End by the same signal.
        if -code in (signal.SIGINT, *ignored_by_python):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    if not code:
        with open(file, "a") as lines:  # noqa: PTH123 - pathlib is slow to import.
            print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=lines)
    sys.exit(code)


if __name__ == "__main__":
    main()
