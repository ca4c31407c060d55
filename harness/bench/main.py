"""`python -m harness.bench.main JOB` is the process that times the cases."""

import sys
from contextlib import closing
from pathlib import Path

from harness.runtime.job import Job
from harness.runtime.warm import import_torch

if __name__ == "__main__":
    import_torch()
    from harness.bench.timer import Timer
    from harness.runtime.referee import Referee

    job = Job.read(Path(sys.argv[1]))
    with closing(Referee(job)) as referee:
        Timer(job, referee).time_all()
