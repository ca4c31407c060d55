"""The worker process: `python -m harness.runtime.worker DEVICE`, with a socket for its stdout."""

import faulthandler
import os
import resource
import sys
import warnings
from multiprocessing.connection import Connection

import msgspec

from harness.runtime.protocol import Outcome, Request


def main() -> None:
    channel = Connection(os.dup(1))
    os.dup2(2, 1)  # What a kernel prints must not reach the channel.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    warnings.filterwarnings("ignore", "Failed to initialize NumPy")

    from harness.runtime.session import Session

    session = Session(sys.argv[1])
    requests = msgspec.msgpack.Decoder(Request)
    while True:
        outcome: Outcome = session.handle(requests.decode(channel.recv_bytes()))
        channel.send_bytes(msgspec.msgpack.encode(outcome))


if __name__ == "__main__":
    main()
