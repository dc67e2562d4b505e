"""How much memory a route takes at its peak, beyond the prepared input. Figures are bytes, from tracemalloc."""

import math

from gpuclust.engine.route import Job, Plan, first_screens, takes_lazy

# For each row:
BOOKKEEPING = 140  # its weight, key and merge, and in the end its row of Z
_LISTS, _LIST_ENTRY = 48, 12
_TREE, _TREE_COLUMN = 48, 16
_SUMMARY, _SUMMARY_COLUMN, _LAZY_SUMMARY_COLUMN = 24, 8, 4
_COPY_COLUMN = 8
_MEMBERSHIP, _MEMBERSHIP_COLUMN = 175, 2
_SUBTREE, _SUBTREE_COLUMN = 40, 36
_PROFILE = 8
_CHORE_ENTRY = 16  # a GPU counts the work in each entry of a members' list
_BOUNDS, _BOUNDS_COLUMN = 44, 4  # and settles them with a float32 copy of the points
_ATOM = 400  # the sample and the indices of a matrix of bounds, which is made from such a copy
# For each slot of a matrix, beside its entries:
_SLOT, _SLOT_COLUMN = 160, 16


def peak_bytes(job: Job, plan: Plan) -> int:
    side = job.n if plan.space == "matrix" else 0
    if plan.driver == "rounds" and not plan.stored:
        side = min(max(plan.schedule.handover, plan.schedule.window), job.n)
    return (
        job.n * _row_bytes(job, plan)
        + screen_bytes(job, plan)
        + side * (4 * side + _slot_bytes(job, plan))
        + plan.scratch
    )


def screen_bytes(job: Job, plan: Plan) -> int:
    return job.n * sum(screen.row_bytes for screen in first_screens(job, plan))


def largest_side(job: Job, plan: Plan, spare: float) -> int:
    """Of the matrix that can take over from this plan within `spare` bytes."""
    linear = _slot_bytes(job, plan) / 8
    return int(math.sqrt(max(spare, 0) / 4 + linear**2) - linear)


def _slot_bytes(job: Job, plan: Plan) -> int:
    return _SLOT + _SLOT_COLUMN * job.d * (plan.space == "summaries")


def _row_bytes(job: Job, plan: Plan) -> int:
    d, width, total = job.d, plan.schedule.width, BOOKKEEPING
    if (plan.driver, plan.space) != ("ordered", "matrix"):
        total += _LISTS + _LIST_ENTRY * width
    if plan.search == "tree" or (plan.driver, plan.space) == ("ordered", "summaries"):
        total += _TREE + _TREE_COLUMN * d
    if plan.space == "summaries" or (plan.space == "members" and plan.search != "scan" and job.norm):
        total += _SUMMARY + (_LAZY_SUMMARY_COLUMN if job.lazy and takes_lazy(job, plan) else _SUMMARY_COLUMN) * d
    if job.lazy and not takes_lazy(job, plan):
        total += _COPY_COLUMN * d
    if plan.space == "members":
        total += _MEMBERSHIP + _MEMBERSHIP_COLUMN * d + _PROFILE * plan.profiles
        bounded = job.norm or job.member_screen is not None
        total += (_CHORE_ENTRY * width + (_BOUNDS + _BOUNDS_COLUMN * d) * bounded) * (job.backend != "cpu")
    if plan.bounded:
        total += _ATOM + _BOUNDS_COLUMN * d
    if plan.space == "subtrees":
        total += _SUBTREE + _SUBTREE_COLUMN * d
    return total
