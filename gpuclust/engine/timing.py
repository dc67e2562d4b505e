"""About how many seconds a route takes: how often it does each basic step, times the back end's cost for that.

The counts are typical of real embeddings and of isotropic data. They need only be good enough to rank the routes.
"""

import math

from gpuclust.backends.protocol import Precision
from gpuclust.engine.route import Job, Plan, most_atoms
from gpuclust.engine.spaces.members import guided_handover, stored_handover

# Passes over all the pairs that the searches of a whole job add up to, with lists of 16 or more.
_PASSES = {"rounds": 1.6, "spanning tree": 1.8, "ordered": 1.0}
_NARROW_LISTS = 1.8  # times as many with lists of 4
# The same in the tree: how many times each row is searched for, at the cost of a plain point's search.
_TREE_SEARCHES = {"rounds": 4.5, "spanning tree": 1.0, "ordered": 4.5}
_BRIDGED_COLUMNS = 24  # at this width, finding the edges between groups of rows takes as long as all those within them
_SUBTREE_SEARCHES = 3.0  # times as many among clusters of members, whose bounds are looser
_ROUNDS = {"rounds": 40, "spanning tree": 8, "ordered": 1}
_LONG_LISTS = 3.5  # times the upkeep of the tree's lists of 4
_LISTED_COLUMNS = 64  # measuring a row's candidates doubles its upkeep at this width
_LEAF_CELLS = 4  # what a leaf costs beyond its columns
_LEAF_ROWS = 32
_VISITS = 1.2, 2.1  # the leaves that a search visits in d isotropic columns are about the first times the second ** d
_BOXED_SCAN = 2.5  # a scan meets this times the root of the share of the rows that a search of the tree does
_SWEEP_CELLS = 32  # what a pair costs a sweep beyond its columns
_CODED_CELLS = 6  # that a merge codes and measures for the sweep, in the time that it takes by itself

# Among members, lists last until this share of the clusters is left: with the means to propose candidates, or without.
_LISTS_LAST = {True: 0.35, False: 0.6}
_MEMBER_ROUNDS = 3  # times as dear as rounds among summaries: there are more, and each regroups the points
_WARD_LISTS_LAST = 0.3  # measured on TF-IDF rows and on a mixed table under Gower's distance
# In few dimensions, a mean of distances is hardly more than the distance between means. Measured in 2 to 6 columns:
_TREE_LISTS_LAST = 0.024  # times the root of a search's visits
_PASSES_AFTER = 2.8  # and then it takes so many passes over the points to divide the clusters by e
_GUIDED_SHARE = 0.3  # of such a pass, which is what one costs if means guide it
_MEAN_PASSES = 1.0  # in float64 and besides those: a mean is measured in full for each rival, and for each profile
_ATOMS_LAST = 0.55  # as `_LISTS_LAST`, but counting the searches by means, which a matrix of bounds spares too
_FINER_SCREEN = 1.5  # times as dear as bytes, which are too rough for such a matrix
_STORED_PAIRS = 70  # in a float64 tile: all that is measured after it, for each entry of the last matrix
_FARTHEST_PAIRS = 8  # what finding two clusters' farthest points costs, in float64 pairs of a tile


def seconds(job: Job, plan: Plan) -> float:
    tuning = job.tuning
    if plan.stored:
        making = job.pairs * tuning.entry * (plan.space == "matrix") + _pass(job) * (job.kind == "table")
        return making + _on_matrix(job, plan, job.n)
    fixed = _ROUNDS[plan.driver] * tuning.round
    if plan.bounded:
        return _MEMBER_ROUNDS * fixed + _with_bounds(job, plan)
    if plan.space == "members":
        return _MEMBER_ROUNDS * fixed + _searching(job, plan) + _among_members(job, plan)
    if plan.driver == "ordered":
        return fixed + _searching(job, plan) + job.n * tuning.ordered_merge + _sweeping(job)
    fixed += plan.schedule.handover * tuning.ordered_merge * (plan.driver == "rounds")
    return fixed + _searching(job, plan) * (_SUBTREE_SEARCHES if plan.space == "subtrees" else 1)


def _pass(job: Job, screen: Precision | None = None) -> float:
    """One pass over all the pairs."""
    return job.pairs * job.cells * job.tuning.cell * (screen.cost if screen else 1)


def _visits(job: Job) -> float:
    expected = _VISITS[0] * _VISITS[1] ** min(job.d, 32)
    return min(expected if job.visits is None else job.visits, job.n / _LEAF_ROWS)


def _unskipped(job: Job, plan: Plan) -> float:
    """The share of the pairs that a scan measures."""
    skips = plan.arranged and job.tuning.arranged_columns
    return min(_BOXED_SCAN * math.sqrt(_visits(job) * _LEAF_ROWS / job.n), 1) if skips else 1


def _tree_search(job: Job) -> float:
    """One search for every row."""
    return job.n * _visits(job) * (job.d + _LEAF_CELLS) * job.tuning.box_cell


def _upkeep(job: Job, plan: Plan) -> float:
    return job.n * job.tuning.row * (1 + job.d / _LISTED_COLUMNS) * (1 if plan.driver == "rounds" else 0.5)


def _searching(job: Job, plan: Plan) -> float:
    """Finding the neighbours of points or of means."""
    upkeep = _upkeep(job, plan)
    if plan.search == "tree":
        bridging = (job.d / _BRIDGED_COLUMNS) ** 2 * (plan.driver == "spanning tree")
        return upkeep + (_TREE_SEARCHES[plan.driver] + bridging) * _tree_search(job)
    screen = job.point_screen if plan.space == "points" else job.mean_screen if job.norm else job.member_screen
    passes = _PASSES[plan.driver] * (_NARROW_LISTS if plan.schedule.width < 16 else 1)
    return _LONG_LISTS * upkeep + passes * _unskipped(job, plan) * _pass(job, None if plan.search == "scan" else screen)


def _sweeping(job: Job) -> float:
    """The ordered loop's own searches among centres: through a tree if the back end has one, and if that is quicker."""
    sweeps = job.pairs * (job.d + _SWEEP_CELLS) * job.tuning.sweep_cell
    if not job.tuning.arranged_columns:
        return sweeps
    coding = job.n * (job.d + _SWEEP_CELLS) / _CODED_CELLS * job.tuning.ordered_merge
    return min(sweeps + coding, _TREE_SEARCHES["ordered"] * _tree_search(job))


def _among_members(job: Job, plan: Plan) -> float:
    """Searching once the first lists have run out, tabulating the clusters that are left, and merging those."""
    side, screen = min(plan.schedule.handover, job.n), job.member_screen if plan.search != "scan" else None
    side = min(side, guided_handover(job.n)) if plan.search == "guided" else side
    lasts = _WARD_LISTS_LAST if job.rule.over_means else _LISTS_LAST[job.norm and plan.search != "scan"]
    if plan.search == "tree" and job.rule.over_pairs == "mean":
        lasts = min(_TREE_LISTS_LAST * math.sqrt(_visits(job)), lasts)
    tabulating = _pass(job)
    if job.rule.over_pairs == "mean":
        tabulating += _MEAN_PASSES * _unskipped(job, plan) * _pass(job)
    elif screen:
        entry = (_FARTHEST_PAIRS * job.cells + job.tuning.farthest_cells) * job.tuning.cell
        tabulating = min(tabulating, _pass(job, screen) + side**2 / 2 * entry)
    then = Plan("rounds" if plan.schedule.then else "ordered", "matrix", sampled=1)
    merging = side**2 / 2 * job.tuning.entry + _on_matrix(job, then, side)
    return _searching_again(job, plan, lasts * job.n / side) + tabulating + merging


def _searching_again(job: Job, plan: Plan, fall: float) -> float:
    """Among members, from when the first lists run out until there are so many times fewer clusters."""
    passes = _PASSES_AFTER * max(math.log(fall), 0) * _unskipped(job, plan)
    passes *= (job.tuning.member_width / plan.schedule.width) ** 0.5
    passes *= _GUIDED_SHARE if plan.search == "guided" else 1
    return passes * _pass(job, job.member_screen if plan.search != "scan" else None)


def _with_bounds(job: Job, plan: Plan) -> float:
    """The searches until a matrix of bounds fits, the pass that makes it, and all the rest."""
    atoms, screen = max(min(most_atoms(plan, job.n), job.n), 1), job.member_screen
    before = _searching(job, plan) + _searching_again(job, plan, _ATOMS_LAST * job.n / atoms)
    before = before if atoms < job.n else _LONG_LISTS * _upkeep(job, plan)
    making = _pass(job, screen) * (_FINER_SCREEN if screen and screen.name == "integer" else 1)
    measuring = stored_handover(job.n) ** 2 / 2 * _STORED_PAIRS * job.cells * job.tuning.cell
    return before + making + atoms**2 / 2 * job.tuning.bound_entry + measuring


def _on_matrix(job: Job, plan: Plan, side: int) -> float:
    tuning, entries = job.tuning, side**2 / 2
    if plan.driver == "ordered":
        # Under Ward's rule, TF-IDF rows and mixed tables in their sampled order still took 6 to 12 ns an entry.
        meanless = job.rule.over_means == "ward" and job.kind == "table" and not job.squares
        quick = (plan.sampled and not meanless) or side <= tuning.cached_rows
        return side * tuning.ordered_merge + entries * (tuning.cached_entry if quick else tuning.ordered_entry)
    each = tuning.rounds_entry if plan.driver == "rounds" else _PASSES[plan.driver] * tuning.entry
    last = min(plan.schedule.handover, side) * tuning.ordered_merge * (plan.driver == "rounds")
    return _ROUNDS[plan.driver] * tuning.round + entries * each + side * tuning.row + last
