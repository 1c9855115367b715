"""Decides what to build over a segment, from a sample of its rows and the queries it has been asked.

Every structure gives the same answers, so these choices affect only time and memory. They rest on counts,
never on a clock. Costs are rough CPU cycles. A structure is built once the queries so far (the present
call's included) would have repaid it, so the total is within a small factor of the best in hindsight.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastknn import _runtime
from fastknn._core.threads import thread_count
from fastknn._survey import STRANGERS, Survey

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from fastknn._core.engine_portable import Queries, Searcher, Segment

PATHS = (
    *("scan", "skim", "podium", "tree", "big leaves"),
    *("flat", "cells", "mixed", "projected", "floats", "float cells"),
)
BATCH_PATHS = ("flocks", "pairs", "mixed pairs")  # these need many queries, or query_self
# Tests name one of those here, with " + repeats" to link repeated rows too.
forced: str | None = None

LEAF_SIZE = 32  # one block of the tree's scan
TREE_COLUMNS, PYTHON_CYCLES = _runtime.engine.TREE_COLUMNS, _runtime.engine.PYTHON_CYCLES
READING = _runtime.engine.READING
GLANCE_ROWS, TRIAL_ROWS = 512, 4096  # most trees fail on the smaller sample already
MIXED_COLUMNS = 64  # on fewer, even coarse codes leave few rows in doubt
COMPONENTS = (16, 32, 48, 64, 96, 128, 160, 192, 256)  # the sizes of projection to choose from
POWERS = {"powers": 3, "products": 9}  # Minkowski's, by a polynomial or multiplied out
TILE_RATE = {"squares": 128, "absolutes": 64, "largest": 48, **POWERS}  # columns a cycle, at 16 lanes
CELL_BYTES = 1 << 18  # a cell's codes share the L2 cache with a batch of queries
MAIL_BYTES = 1 << 26  # for query_self; or a quarter of the rows' size, which keeps a large index within 1.6x


def first_review(segment: Segment) -> float:
    """The queries that a plain scan serves before anything is built."""
    n, d = segment.shape
    if forced:
        return -math.inf
    if segment.norm in POWERS and d > TREE_COLUMNS:  # a scan might have to measure most rows
        return READING + PYTHON_CYCLES / (1 + n * segment.measuring_cycles / 4)
    if d <= TREE_COLUMNS and n <= LEAF_SIZE:
        return math.inf
    if d > TREE_COLUMNS and n <= 128 and not segment.gains_from_cells(1, 1):
        return math.inf
    return READING + (segment.build_cycles + 40 * n * (TREE_COLUMNS < d <= 16)) / segment.scan_cycles


class Recipe(NamedTuple):
    arrangement: str  # "tree", or one of the cells'
    size: int  # of a leaf or a cell
    coding: str = "plain"
    components: int = 0


class Plan(NamedTuple):
    """What to build on a segment, and the number of queries that may repay something better."""

    segment: Segment
    recipe: Recipe | None  # None: it is ready, for a scan or with the tree that its trial grew
    review_at: float


class Call(NamedTuple):
    """The present one, as the best guess at later ones. The defaults stand in where there is no k."""

    queries: int = 1
    k: int = 10
    on_itself: bool = False
    rows: Queries | None = None


def choose(segment: Segment, asked: float, call: Call, n_jobs: int | None) -> tuple[Segment, Plan]:
    """The segment, with its copies linked if `asked` queries repay that; and the structure they repay."""
    if not segment.shape[0]:
        return segment, Plan(segment, None, math.inf)
    if forced:
        return segment, Plan(_forced(segment, forced, n_jobs).ranking("podium" in forced), None, math.inf)
    segment, link_at = _link_if_repaid(segment, asked, n_jobs)
    plan = _structure(segment, asked, call, n_jobs)
    return segment, plan._replace(review_at=min(plan.review_at, link_at))


def build(plan: Plan, n_jobs: int | None) -> Segment:
    segment, recipe, _ = plan
    if recipe is None:
        return segment
    if recipe.arrangement == "tree":
        return _runtime.engine.with_tree(segment, recipe.size, n_jobs)
    return _runtime.engine.packed(segment, recipe.size, recipe.arrangement, recipe.coding, n_jobs)


def _structure(segment: Segment, asked: float, call: Call, n_jobs: int | None) -> Plan:
    if segment.shape[1] <= TREE_COLUMNS:
        return _tree(segment, asked)
    tree, review_at = _tree_if_quick(segment, asked, call, n_jobs)
    if tree is not None:
        return tree
    k = call.k
    segment = _try_bytes(segment, asked, k)
    if _scan_will_do(segment, asked, k):
        return Plan(segment, None, min(review_at, 4 * asked))
    coded, recipe, cells_at = _plan_cells(segment, asked, call, n_jobs)
    is_flat = recipe.arrangement != "partition" and segment.norm not in POWERS
    if is_flat and not segment.gains_from_cells(call.queries, k):  # such calls would scan past the cells
        return Plan(segment, None, min(review_at, cells_at, 4 * asked))
    coding, mix_at = ("plain", math.inf) if recipe.components else _coding(segment, asked, k)
    return Plan(coded, recipe._replace(coding=coding), min(review_at, cells_at, mix_at))


def mailbox_size(
    searcher: Searcher, k: int, groups: NDArray[np.int64] | None, metric: str, n_jobs: int | None
) -> int:
    """The letters that each row needs room for, if query_self should sum each pair only once; else 0."""
    segment = searcher.segments[0]
    n, d = segment.shape
    if forced:
        return 2 * k + 16 if "pairs" in forced and searcher.pairing_gap(k) < math.inf else 0
    affordable = max(segment.rows.nbytes // 4, MAIL_BYTES) // (64 * len(segment.rows)) * 8
    repaid = n * d / TILE_RATE["squares"] * _slowness() / 2 / (350 + d / 2)
    most = int(min((affordable - 8) / 2, repaid, n - 1))  # letters in a typical mailbox, after thinning
    if most <= k + 2 or n < 512 * thread_count(n_jobs) or (gap := searcher.pairing_gap(k)) == math.inf:
        return 0
    probes = np.arange(12) * (len(segment.rows) // 12)
    distances, found = searcher.query(
        searcher.checked(segment.rows[probes], 1), min(2 * most, 20 * k + 100, n), 1, None
    )
    lengths = np.sqrt(2 * distances) if metric == "cosine" else distances
    is_own = found == probes[:, None] if groups is None else groups[found] == groups[probes, None]
    others = np.sort(np.where(is_own, np.inf, lengths))
    limits = others[:, k - 1, None] + gap
    needed = np.count_nonzero((others <= limits) | (lengths[:, -1:] <= limits)) / len(probes)  # or cut short
    return min(int(2.5 * needed) + 16, affordable) if needed <= min(most, 10 * k + 50) else 0


def _slowness() -> float:
    """Of the engine's vector loops, against the widest. Its other steps cost the same everywhere."""
    return 1 if _runtime.engine.VECTOR_LANES == 16 else 2


def _pair_cycles(segment: Segment) -> float:
    return (segment.shape[1] + 12) / TILE_RATE[segment.norm] * _slowness()


def _fixed_cycles(k: int) -> float:
    """What partitioned cells cost a query, with its visits and offers, however few rows it meets."""
    return 2500 + 150 * k


def _tree_cycles(n: int, d: int) -> float:
    """To build one down to the smallest leaves, for each row."""
    return 40 + 3 * d + (d + 3) * math.log2(1 + n / 16)


def _trial(sample: Segment, probes: int, k: int) -> tuple[float, float]:
    """The rows of a sample that a query looks at, and those that it then measures."""
    searcher, queries = _runtime.engine.Searcher([sample]), sample.rows[:: max(1, len(sample.rows) // probes)]
    searcher.query(searcher.checked(queries, 1), min(k + 1, sample.shape[0]), 1, None)  # it may find itself
    return searcher.work[0] / len(queries), searcher.work[1] / len(queries)


def _try_bytes(segment: Segment, asked: float, k: int) -> Segment:
    """Where measuring decides between the screen and a scan, count what bytes leave in doubt on a sample.

    The costs presume independent columns, and data of few dimensions leaves far fewer rows. A higher count
    is ignored, as mixing or a partition may yet lower it.
    """
    (n, d), size = segment.shape, min(segment.shape[0], 256)
    # On narrow rows, and under the other norms, the screen's other steps outweigh its measuring.
    matters = d >= 64 and segment.norm in ("squares", "absolutes") and not segment.is_own_codes
    may_scan = n <= 16 * k + d
    is_repaid = 20 * (2 * PYTHON_CYCLES + 3 * size * d) <= asked * k * d < math.inf  # prepare() knows no k
    if not (matters and may_scan and is_repaid):
        return segment
    sought = min(max(k * size // n, 8), size - 1)
    cell = _runtime.engine.packed(segment.sample(size), 256, "given", "plain", 1).eager()
    measured = _trial(cell, 6, sought)[1]
    return segment.with_doubt(min(max(measured / (sought + 1) - 1, 0), segment.doubt))


def _scan_will_do(segment: Segment, asked: float, k: int) -> bool:
    """Whether cells would cost more than they save."""
    if segment.norm not in POWERS:
        return not segment.gains_from_cells(1, k)
    # Under Minkowski a scan bounds by another norm, which is quick but may leave many rows to measure.
    n, d = segment.shape
    size, cells = min(n, 256), (n * (50 + 6 * d) + PYTHON_CYCLES) / asked + n * _pair_cycles(segment) / 3
    affordable = (cells - segment.scan_cycles) / segment.measuring_cycles  # such rows, for each query
    if affordable < min(k * d / 4, n / 2):  # it seldom leaves fewer
        return False
    if affordable * asked < 3 * size:  # a trial could cost more than it saves
        return True
    return _trial(segment.sample(size), 3, 1 + k * size // n)[1] * n / size - k < affordable


def _plan_cells(
    segment: Segment, asked: float, call: Call, n_jobs: int | None
) -> tuple[Segment, Recipe, float]:
    """The segment, with any projection; its cells; and when to think again."""
    (n, d), k = segment.shape, call.k
    plain = Recipe("given", _cell_size(math.inf, d))
    if n < 1024:
        return segment, plain, math.inf
    pair = _pair_cycles(segment)
    survey_at = (8 * PYTHON_CYCLES + 4000 * d) / (n * (pair + 0.5))
    if asked < survey_at:
        return segment, plain, 4 * survey_at
    survey = Survey(segment, 256, n_jobs)
    # To rearrange the rows takes one more pass over them, and makes the packing pass a scattered one.
    rearranging = 100 + d * (1 + 0.6 * segment.rows.itemsize) * _slowness()
    spared = pair * (2 if survey.share < 0.1 else 1)  # where few rows are near, coarse codes cost too
    partition_at = rearranging / (spared + survey.crowd * (100 + d) + 700 * k / n)
    if asked < partition_at:
        return segment, plain, 2 * partition_at
    share, m, review_at = survey.share, 0, math.inf
    looked = max(share * n, 1000, min(n, 4 * k))
    # A box is cut along few columns, which says little unless they hold most variance or have few values.
    # On few rows, skipping some saves less than visits cost.
    prunes = share < (0.25 if n < 8192 else 0.95 if survey.spread < 12 or survey.ties > 0.25 else 0.5)
    # Boxes prune worse in fewer components than the variance has directions, which only wide rows repay.
    if segment.norm == "squares" and d >= 48 and survey.spread < d / (2 if d >= 96 else 4):
        segment, m, review_at = _project_if_repaid(
            segment, looked, prunes, survey.spread, asked, call, n_jobs
        )
    if segment.norm != "largest":  # a few cells can't tell many clusters apart, least of all loose ones
        prunes &= n > survey.spread * (100 + 1500 * min(share, 0.25))
    if m or prunes or survey.crowd > 0.01:
        size = _cell_size(looked * max(1, m / 64), m or d)  # more components make a visit dearer
        return segment, Recipe("partition", size, components=m), review_at
    # Central rows first spare each query some 3k offers.
    central_at = n * rearranging / (k * (600 + 3 * d)) if survey.centrality > 0.3 else math.inf
    if central_at < math.inf and asked >= central_at:
        return segment, plain._replace(arrangement="central"), review_at
    return segment, plain, min(review_at, 4 * central_at)


def _coding(segment: Segment, asked: float, k: int) -> tuple[str, float]:
    """Whether to mix the columns, which evens out skewed ones; and when to think again."""
    n, d = segment.shape
    if segment.norm != "squares" or d < MIXED_COLUMNS or segment.is_own_codes:
        return "plain", math.inf
    # Mixing a row, or sampling ten, costs about as much as measuring one that bytes left in doubt.
    mix_at = (n + 250) / (k + min(d, n) / 10)
    if asked < mix_at:
        return "plain", 4 * mix_at
    plain, mixed = _runtime.engine.rounding_errors(segment)
    return "mixed" if plain > 1.4 * mixed else "plain", math.inf


def _cell_size(looked: float, d: int) -> int:
    """A visit has a fixed cost and wastes part of a cell: the best size grows as the root of the rows met."""
    return 64 * max(1, round(min(max(256, 5 * math.sqrt(looked)), 2048, CELL_BYTES / d) / 64))


def _link_if_repaid(segment: Segment, asked: float, n_jobs: int | None) -> tuple[Segment, float]:
    """A few copies cost less as ties than it does to find them, until many queries have met them all."""
    d, copies = segment.shape[1], _runtime.engine.mean_copies(segment, n_jobs)
    link_at = 10 * (100 + d) / _pair_cycles(segment) if copies > 2 and d > TREE_COLUMNS else math.inf
    if copies > 10 or asked > link_at:
        return _runtime.engine.without_repeats(segment, n_jobs), math.inf
    return segment, link_at


def _tree(segment: Segment, asked: float) -> Plan:
    """Halving the leaves takes a pass over the rows, which only enough queries repay."""
    size = LEAF_SIZE * max(1, int(min(3 * segment.shape[0] / asked, 4096) / LEAF_SIZE))
    return Plan(segment, Recipe("tree", size), 16 * asked if size > LEAF_SIZE else math.inf)


def _tree_if_quick(
    segment: Segment, asked: float, call: Call, n_jobs: int | None
) -> tuple[Plan | None, float]:
    """A tree, if one on a sample costs a query less than the screen's fixed steps; or when to try one."""
    (n, d), k = segment.shape, call.k
    if d > _runtime.engine.TRIAL_COLUMNS:
        return None, math.inf
    size, fixed = min(n, TRIAL_ROWS), _fixed_cycles(k)
    trial = PYTHON_CYCLES + size * _tree_cycles(size, d)  # may come to nothing, so it counts four times
    beyond_cells = (n - size) * max(0, _tree_cycles(n, d) - 150 - 3 * d)
    trial_at = 4 * trial / (n * _pair_cycles(segment) + fixed) + beyond_cells / fixed
    if asked < trial_at:
        return None, 8 * trial_at
    ties = 2 if segment.norm == "largest" else 1  # what they cost the screen
    screen = _fixed_cycles(_sample_k(k, size)) * max(ties, segment.gain_from_flocks(call.queries, k))
    if size > 2 * GLANCE_ROWS and _try_tree(segment, GLANCE_ROWS, k, GLANCE_ROWS, n_jobs)[1] > screen:
        return None, math.inf
    tree, walk = _try_tree(segment, size, k, n, n_jobs)
    if walk + _slowness() * beyond_cells / asked > screen:
        return None, math.inf if walk > screen else 8 * asked
    return (Plan(tree, None, math.inf) if size == n else _tree(segment, asked)), math.inf


def _sample_k(k: int, size: int) -> int:
    """A larger k would make any tree on a sample of this size look at most of it."""
    return min(k, 1 + size // 16)


def _try_tree(segment: Segment, size: int, k: int, n: int, n_jobs: int | None) -> tuple[Segment, float]:
    """A tree on a sample, and what its walk among n rows would cost beyond the screen's sums."""
    tree, sought = _runtime.engine.with_tree(segment.sample(size), LEAF_SIZE, n_jobs), _sample_k(k, size)
    looked, measured = _trial(tree, 16, sought)
    looked *= max(1, n * sought / size / k) ** (looked / size / 3)  # one that fills the sample would go on
    each = (segment.shape[1] + 6) * 0.65 * _slowness() - _pair_cycles(segment) * (segment.norm in POWERS)
    return tree, looked * each + max(0, measured - sought - 1) * segment.measuring_cycles


def _project_if_repaid(
    segment: Segment, looked: float, prunes: bool, spread: float, asked: float, call: Call, n_jobs: int | None
) -> tuple[Segment, int, float]:
    """The segment with its best projection, or none; the components; and when to think again."""
    (n, d), k = segment.shape, call.k
    rate = TILE_RATE["squares"] / _slowness()
    # A query's cost without one. The wider a box, the more it lets by; and each visit codes the query anew.
    # Without boxes, query_self can sum each pair only once.
    met = 1.5 * min(looked * max(1, d / 64), n) if prunes else 0.65 * n if call.on_itself else n
    plain = met * (d + 16) / rate + 10 * d
    check = (100 + d / 6) / (1.6 if prunes else 1)  # a survivor; fewer follow a home leaf's tight reach
    projections = (3 if call.queries < 4 else 1) + n / asked  # a lone query leaves most of the tile idle
    # The last term is for projecting, and m / 600 for coding the query at each visit.
    costs = {
        m: looked * ((m + 16) / rate + m / 600) + (200 + d * (2 + 5 * m / rate)) * projections
        for m in COMPONENTS
        if 2 * m <= d
    }
    # A trial may come to nothing, so it gets a quarter of the most that it could save.
    trials = {m: min(n, 24 * m, 2048) * d * (4 + m / 5) + 2 * d * m * m + 4 * PYTHON_CYCLES for m in costs}
    sizes = [m for m in costs if 4 * trials[m] <= asked * (plain - costs[m] - 2 * k * check)]
    review_at = 8 * asked if asked < 4 * n else math.inf
    least = 0 if prunes else 1.4 * spread  # fewer components rule out few rows, unless near ones stand apart
    if not sizes or sizes[-1] < least:
        return segment, 0, review_at
    strangers = call.rows if call.queries >= STRANGERS else None
    # A small trial often shows that few suffice.
    for most in sorted({min(m, sizes[-1]) for m in (32, 128, COMPONENTS[-1]) if m >= least}):
        survey = Survey(segment, min(24 * most, 2048), n_jobs, strangers)
        basis, tried = survey.principal_directions(most), [m for m in sizes if m <= most]
        survivors = survey.survivors(basis, tried, k)
        cost, m = min((costs[m] + count * check, m) for m, count in zip(tried, survivors, strict=True))
        if all(cost < 1.2 * (costs[more] + 2 * k * check) for more in sizes if more > most):
            break
    if cost >= plain:  # later queries may be more like the rows
        return segment, 0, review_at if strangers is None else 8 * asked
    settled = len(sizes) == len(costs)
    return _runtime.engine.projected(segment, basis[:, :m], n_jobs), m, math.inf if settled else review_at


def _forced(segment: Segment, path: str, n_jobs: int | None) -> Segment:
    engine = _runtime.engine
    path, _, repeats = path.partition(" + ")
    if repeats:
        segment = engine.without_repeats(segment, n_jobs)
    if path in ("scan", "skim", "podium"):
        return segment.eager() if path == "skim" else segment
    if path in ("tree", "big leaves", "flocks"):
        tree = engine.with_tree(segment, 5 * LEAF_SIZE if path == "big leaves" else LEAF_SIZE, n_jobs)
        return tree.eager() if path == "flocks" else tree
    if path == "projected" and segment.norm == "squares":
        m = 16 if segment.shape[1] < 48 else 80
        segment = engine.projected(segment, Survey(segment, 256, n_jobs).principal_directions(m), n_jobs)
    arrangement = (
        "central" if path == "flat" or "pairs" in path else "given" if path == "floats" else "partition"
    )
    coding = "floats" if "float" in path else "mixed" if "mixed" in path else "plain"
    return engine.packed(segment, 64, arrangement, coding, n_jobs).eager()
