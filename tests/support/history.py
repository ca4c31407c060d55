"""An upstream's history of 200 commits, of which 20 change a compiled file."""

import random

COMMITS, COMPILED = 200, 20
UNBUILDABLE = 3, 9, 10, 16  # Of those 20. Each stays so until the next.


def grow(upstream, path, faulty, guilty, seed=0):
    """From the compiled change `guilty` on, the file is `faulty`. Returns those 20 commits."""
    sound, compiled = (upstream.root / path).read_text(), []
    places = sorted(random.Random(seed).sample(range(COMMITS - 1), COMPILED))
    for number in range(COMMITS):
        if number not in places:
            upstream.commit({"docs/news.md": f"{number}\n"}, f"Tell the news of day {number}")
            continue
        which = len(compiled)
        start = f"// Revision {which}.\n" + "#error half done\n" * (which in UNBUILDABLE)
        text = start + (faulty if which >= guilty else sound)
        compiled.append(upstream.commit({path: text}, f"Rework the kernel (#{which})"))
    return compiled
