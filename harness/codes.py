"""Every result code, with its effect on the verdict. docs/codes.md says what each one means."""

import enum
from typing import Literal

Status = Literal[
    "passed",
    "failed",  # Blocks. The change is at fault.
    "incomplete",  # Blocks. The check could not tell, and nobody is at fault.
    "known",  # Broken on base as well, or waived.
    "skipped",  # The check does not apply.
]
SEVERITY: list[Status] = ["skipped", "passed", "known", "incomplete", "failed"]


class Effect(enum.Enum):
    """The status that a code gives its result, and who is at fault if the code blocks."""

    FAILS = "failed", "the change"
    INCOMPLETE = "incomplete", "nobody"
    BAD_INPUT = "incomplete", "the input"
    KNOWN = "known", ""
    NOT_CHECKED = "skipped", ""
    NOTE = "passed", "", "shown to the reviewer"
    PASSES = "passed", ""

    def __init__(self, status: Status, blames: str, *_remark: str) -> None:
        self.status, self.blames, self.blocks = status, blames, bool(blames)


class Code(enum.StrEnum):
    """A rule can change the effect for one result: a `wrong` case that base shares is known."""

    effect: Effect

    def __new__(cls, text: str, effect: Effect = Effect.PASSES) -> "Code":
        code = str.__new__(cls, text)
        code._value_, code.effect = text, effect
        return code

    # Any stage: the machine, the network or the cache.
    OFFLINE = "offline", Effect.INCOMPLETE
    UNREACHABLE = "unreachable", Effect.INCOMPLETE
    TIMEOUT = "timeout", Effect.INCOMPLETE
    DISK_FULL = "disk-full", Effect.INCOMPLETE
    OUT_OF_MEMORY = "out-of-memory", Effect.INCOMPLETE
    SYSTEM_ERROR = "system-error", Effect.INCOMPLETE
    GIT_ERROR = "git-error", Effect.INCOMPLETE
    DAMAGED_CACHE = "damaged-cache", Effect.INCOMPLETE
    INTERNAL_ERROR = "internal-error", Effect.INCOMPLETE
    GITHUB_REFUSED = "github-refused", Effect.INCOMPLETE

    # The command's own input.
    BAD_ARGUMENTS = "bad-arguments", Effect.BAD_INPUT
    BAD_INPUT = "bad-input", Effect.BAD_INPUT
    BAD_CONFIG = "bad-config", Effect.BAD_INPUT
    BAD_PIN = "bad-pin", Effect.BAD_INPUT
    BAD_MANIFEST = "bad-manifest", Effect.BAD_INPUT
    BAD_PLAN = "bad-plan", Effect.BAD_INPUT
    BAD_REPORT = "bad-report", Effect.BAD_INPUT
    WRONG_SHA256 = "wrong-sha256", Effect.BAD_INPUT
    BAD_ARCHIVE = "bad-archive", Effect.BAD_INPUT
    NO_SUCH_BRANCH = "no-such-branch", Effect.BAD_INPUT
    CANNOT_BUMP = "cannot-bump", Effect.BAD_INPUT

    # The two sides, the plan and the policy.
    POLICY_LOOSENED = "policy-loosened", Effect.FAILS
    BYPASSED = "bypassed", Effect.FAILS
    NO_MERGE_BASE = "no-merge-base", Effect.INCOMPLETE
    BASE_LACKS_FILE = "base-lacks-file", Effect.INCOMPLETE
    STALE_SUBMODULE = "stale-submodule", Effect.INCOMPLETE
    NOTHING_CHECKED = "nothing-checked", Effect.INCOMPLETE
    POLICY_CHANGED = "policy-changed", Effect.NOTE
    UNTOUCHED = "untouched", Effect.PASSES

    # verify
    URL_CHANGED = "url-changed", Effect.FAILS
    NO_SUCH_REVISION = "no-such-revision", Effect.FAILS
    FLOATING = "floating", Effect.FAILS
    MOVED_TAG = "moved-tag", Effect.FAILS
    STALE_CHECKSUM = "stale-checksum", Effect.FAILS
    UNMERGED = "unmerged", Effect.FAILS
    ORPHANED = "orphaned", Effect.FAILS
    YANKED = "yanked", Effect.FAILS
    DOWNGRADE = "downgrade", Effect.FAILS
    LICENCE_CHANGED = "licence-changed", Effect.FAILS
    OUT_OF_STEP = "out-of-step", Effect.FAILS
    SHALLOW_CLONE = "shallow-clone", Effect.INCOMPLETE
    DRAFT = "draft", Effect.KNOWN
    TRIED = "tried", Effect.NOTE
    REVERT = "revert", Effect.NOTE
    ANOTHER_URL = "another-url", Effect.NOTE
    NEW_PIN = "new-pin", Effect.NOTE
    SAME_URL = "same-url", Effect.PASSES
    FIXED = "fixed", Effect.PASSES
    MERGED = "merged", Effect.PASSES
    RELEASED = "released", Effect.PASSES
    FORWARD = "forward", Effect.PASSES
    SAME_LICENCE = "same-licence", Effect.PASSES
    IN_STEP = "in-step", Effect.PASSES

    # fetch
    DAMAGED_DOWNLOAD = "damaged-download", Effect.INCOMPLETE
    NO_SOURCE = "no-source", Effect.INCOMPLETE
    BAD_SUBMODULE = "bad-submodule", Effect.INCOMPLETE
    FETCHED = "fetched", Effect.PASSES

    # build
    BUILD_ERROR = "build-error", Effect.FAILS
    UNDECLARED_PATH = "undeclared-path", Effect.FAILS
    NEVER_BUILT = "never-built", Effect.INCOMPLETE
    ANCHOR_BROKEN = "anchor-broken", Effect.INCOMPLETE
    NO_COMPILER = "no-compiler", Effect.INCOMPLETE
    CHANGED = "changed", Effect.INCOMPLETE
    UNUSED_PIN = "unused-pin", Effect.INCOMPLETE
    UNREAD_PIN = "unread-pin", Effect.INCOMPLETE
    WRONG_PIN = "wrong-pin", Effect.INCOMPLETE
    FOREIGN_MODULE = "foreign-module", Effect.INCOMPLETE
    ANOTHER_PYTHON = "another-python", Effect.INCOMPLETE
    MOVED_BUILD = "moved-build", Effect.INCOMPLETE
    DAMAGED_LIBRARY = "damaged-library", Effect.INCOMPLETE
    NOT_BUILT = "not-built", Effect.INCOMPLETE
    BASE_BROKEN = "base-broken", Effect.KNOWN
    NO_BASE = "no-base", Effect.NOT_CHECKED
    NO_ANCHOR = "no-anchor", Effect.NOT_CHECKED
    UNPROVEN_PIN = "unproven-pin", Effect.NOTE
    COMPILED = "compiled", Effect.PASSES
    CACHED = "cached", Effect.PASSES
    WITH_PROJECT = "with-project", Effect.PASSES

    # inspect
    LOST_VECTORISATION = "lost-vectorisation", Effect.FAILS
    LOST_TENSOR_CORES = "lost-tensor-cores", Effect.FAILS
    SERIALISED_WGMMA = "serialised-wgmma", Effect.FAILS
    UNRESOLVED_SYMBOL = "unresolved-symbol", Effect.FAILS
    MORE_SPILLS = "more-spills", Effect.FAILS
    LOWER_OCCUPANCY = "lower-occupancy", Effect.FAILS
    LOST_KERNEL = "lost-kernel", Effect.FAILS
    NO_KERNELS = "no-kernels", Effect.FAILS
    TOO_MUCH_SHARED = "too-much-shared", Effect.FAILS
    WRONG_STREAM = "wrong-stream", Effect.FAILS
    BAD_LAUNCH = "bad-launch", Effect.FAILS
    UNREADABLE_CODE = "unreadable-code", Effect.INCOMPLETE
    CODE_WARNING = "code-warning", Effect.NOTE
    OTHER_KERNEL = "other-kernel", Effect.NOTE
    NOT_FOLLOWED = "not-followed", Effect.NOT_CHECKED
    SAME_CODE = "same-code", Effect.PASSES
    CODE_CHANGED = "code-changed", Effect.PASSES

    # test
    WRONG = "wrong", Effect.FAILS
    BIASED = "biased", Effect.FAILS
    LESS_ACCURATE = "less-accurate", Effect.FAILS
    UNREPEATABLE = "unrepeatable", Effect.FAILS
    STALE_STATE = "stale-state", Effect.FAILS
    OUT_OF_BOUNDS = "out-of-bounds", Effect.FAILS
    INPUT_CHANGED = "input-changed", Effect.FAILS
    GRAPH_REPLAY = "graph-replay", Effect.FAILS
    RACE = "race", Effect.FAILS
    MISSING_WAIT = "missing-wait", Effect.FAILS
    DIVERGENT_BARRIER = "divergent-barrier", Effect.FAILS
    REFUSED = "refused", Effect.FAILS
    ERROR = "error", Effect.FAILS
    LOAD_ERROR = "load-error", Effect.FAILS
    CRASH = "crash", Effect.FAILS
    HANG = "hang", Effect.FAILS
    NO_GPU = "no-gpu", Effect.INCOMPLETE
    NO_TORCH = "no-torch", Effect.INCOMPLETE
    NO_WORKER = "no-worker", Effect.INCOMPLETE
    GPU_BUSY = "gpu-busy", Effect.INCOMPLETE
    UNMODELLED = "unmodelled", Effect.INCOMPLETE
    UNTRACED = "untraced", Effect.INCOMPLETE
    BAD_REFERENCE = "bad-reference", Effect.INCOMPLETE
    NOT_RUN = "not-run", Effect.INCOMPLETE
    NOTHING_PASSED = "nothing-passed", Effect.INCOMPLETE
    MOSTLY_KNOWN = "mostly-known", Effect.INCOMPLETE
    TOO_LARGE = "too-large", Effect.NOT_CHECKED
    TOO_EXTREME = "too-extreme", Effect.NOT_CHECKED
    NO_SANITIZER = "no-sanitizer", Effect.NOT_CHECKED
    KNOWN_BUG = "known-bug", Effect.NOT_CHECKED
    NOT_EMULATED = "not-emulated", Effect.NOT_CHECKED
    BUG_GONE = "bug-gone", Effect.NOTE
    HAZARD_GONE = "hazard-gone", Effect.NOTE
    RIGHT = "right", Effect.PASSES

    # Costs, which `build`, `inspect` and `test` measure.
    MORE_MEMORY = "more-memory", Effect.FAILS
    LEAK = "leak", Effect.FAILS
    MORE_CODE = "more-code", Effect.FAILS
    SLOW_COMPILE = "slow-compile", Effect.FAILS
    COST_GREW = "cost-grew", Effect.NOTE

    # bench
    SLOWER = "slower", Effect.FAILS
    SLOW_LAUNCH = "slow-launch", Effect.FAILS
    DRIFTED = "drifted", Effect.FAILS
    BEYOND_PEAK = "beyond-peak", Effect.FAILS
    INCONCLUSIVE = "inconclusive", Effect.INCOMPLETE
    DISTURBED = "disturbed", Effect.INCOMPLETE
    NOT_CORRECT = "not-correct", Effect.NOT_CHECKED
    SAME = "same", Effect.PASSES
    FASTER = "faster", Effect.PASSES
    IDENTICAL = "identical", Effect.PASSES

    # Suites, and the JUnit files of other tools.
    TEST_FAILED = "test-failed", Effect.FAILS
    TEST_VANISHED = "test-vanished", Effect.FAILS
    TEST_SKIPPED = "test-skipped", Effect.FAILS
    BAD_EXIT = "bad-exit", Effect.FAILS
    NO_REPORT = "no-report", Effect.INCOMPLETE
    EMPTY_REPORT = "empty-report", Effect.INCOMPLETE
    ALL_SKIPPED = "all-skipped", Effect.INCOMPLETE
    NO_BASELINE = "no-baseline", Effect.INCOMPLETE
    STOPPED_EARLY = "stopped-early", Effect.INCOMPLETE
    KNOWN = "known", Effect.KNOWN
    FLAKY = "flaky", Effect.NOTE
    RAN = "ran", Effect.PASSES

    # Waivers.
    WAIVED = "waived", Effect.KNOWN
    WAIVER_EXPIRED = "waiver-expired", Effect.NOTE
    WAIVER_UNUSED = "waiver-unused", Effect.NOTE

    # gate
    NO_PLAN = "no-plan", Effect.INCOMPLETE
    NO_RESULT = "no-result", Effect.INCOMPLETE
    STALE_RESULT = "stale-result", Effect.INCOMPLETE
    DAMAGED_REPORT = "damaged-report", Effect.INCOMPLETE
    GPU_WITHHELD = "gpu-withheld", Effect.INCOMPLETE
    ADVISORY = "advisory", Effect.NOTE
    RETRIED = "retried", Effect.NOTE

    # bisect
    NOT_REPRODUCED = "not-reproduced", Effect.INCOMPLETE
    GOOD_BROKEN = "good-broken", Effect.INCOMPLETE

    # What a run leaves out.
    NOT_SELECTED = "not-selected", Effect.NOT_CHECKED
    NOT_MOVED = "not-moved", Effect.NOT_CHECKED
    NOT_TIMED = "not-timed", Effect.NOT_CHECKED
    EMULATED = "emulated", Effect.NOT_CHECKED
    NOT_JUNIT = "not-junit", Effect.NOT_CHECKED
    NO_RUNNER = "no-runner", Effect.NOT_CHECKED
    NO_CHANGE = "no-change", Effect.NOT_CHECKED
    BASE_IS_HEAD = "base-is-head", Effect.NOT_CHECKED
    DEEPER_TIER = "deeper-tier", Effect.NOT_CHECKED
    DRAFT_KERNEL = "draft-kernel", Effect.NOT_CHECKED
    REMOVED = "removed", Effect.NOT_CHECKED
    UNTRACKED = "untracked", Effect.NOT_CHECKED
    NOT_STAGED = "not-staged", Effect.NOT_CHECKED
    NOT_COMMITTED = "not-committed", Effect.NOT_CHECKED
    PATCHED = "patched", Effect.NOT_CHECKED
