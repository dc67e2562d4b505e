"""Which route the planner picks, on cores and on the cards that people own."""

import numpy as np
import pytest
from scipy import sparse

from gpuclust import linkage
from gpuclust.backends.cpu import CpuBackend
from gpuclust.backends.cuda import CudaBackend
from gpuclust.engine import plan, timing
from gpuclust.engine.footprint import peak_bytes
from gpuclust.measures.formulas import CITYBLOCK, EVEN_GOWER, SQEUCLIDEAN, Metric, square_of
from gpuclust.measures.quantitative import squared
from gpuclust.pairs.source import Pairs
from gpuclust.rules import RULES
from tests.cuda import emulated
from tests.cuda.marks import on_the_emulator
from tests.support import cards

EIGHT_GB = cards.RTX_3060._replace(name="8 GB", memory=8 << 30)
EACH_CARD = pytest.mark.parametrize("card", [*cards.CARDS.values(), EIGHT_GB], ids=lambda card: card.name)


def planned(backend, method, n, d, formula=SQEUCLIDEAN, metric="euclidean", limit=None):
    """The job and its route, for a float32 table on the host that is never read."""
    pairs = Pairs(np.broadcast_to(np.float32(0), (n, d)), metric, {})
    budget = plan.budget(backend, limit, RULES[method], pairs)
    job = plan.Job.for_table(backend, RULES[method], n, d, Metric(formula, None))
    route = plan.choose(job, budget)
    assert peak_bytes(job, route) <= budget
    return job, route


@on_the_emulator
@EACH_CARD
@pytest.mark.parametrize("n", [750_000, 1_000_000])
def test_a_million_embeddings_keep_the_screen(card, n):
    with emulated(card, memory_in_use=2 * 10**8), CudaBackend() as cuda:
        _, route = planned(cuda, "average", n, 384, metric="cosine")
        assert (route.space, route.search) == ("summaries", "screen")


@on_the_emulator
@EACH_CARD
def test_each_card_gets_the_routes_that_suit_it(card):
    with emulated(card), CudaBackend() as cuda:
        assert planned(cuda, "ward", 10**6, 2)[1].search == "tree"
        assert planned(cuda, "single", 10**6, 2)[1].search == "tree"
        for method in ("ward", "single", "complete"):
            assert planned(cuda, method, 10**6, 32)[1].search == "screen"
        assert planned(cuda, "ward", 1000, 32)[1].space == "matrix"


@on_the_emulator
def test_slow_float64_gives_up_the_matrix_sooner():
    spaces = []
    for card in (cards.H100, cards.T4):
        with emulated(card), CudaBackend() as cuda:
            spaces.append(planned(cuda, "ward", 1000, 1536)[1].space)
    assert spaces == ["matrix", "summaries"]


@on_the_emulator
@pytest.mark.parametrize(("method", "metric"), [("average", "cosine"), ("ward", "euclidean")])
def test_a_card_holds_no_more_than_it_was_allowed(method, metric):
    table = np.random.default_rng(0).normal(size=(700, 384)).astype(np.float32)
    with emulated() as gpu:
        with pytest.raises(MemoryError) as refusal:
            linkage(table, method, metric, backend="cuda", memory_limit=1)
        limit = int(str(refusal.value).split("at least ")[1].split()[0].replace(",", ""))
        with gpu.counting() as counts:
            linkage(table, method, metric, backend="cuda", memory_limit=limit)
    assert counts.peak_bytes <= limit


@pytest.mark.parametrize("threads", [2, 64])
@pytest.mark.parametrize("method", ["single", "average", "ward", "centroid"])
def test_the_screen_is_kept_while_any_form_of_it_fits(threads, method):
    job = plan.Job.for_table(CpuBackend(threads), RULES[method], 200_000, 384, Metric(SQEUCLIDEAN, None))
    for budget in np.geomspace(2e7, 2e10, 60).astype(int).tolist():
        if any(route.search == "screen" and peak_bytes(job, route) <= budget for route in plan.routes(job, budget)):
            assert plan.choose(job, budget).search == "screen"


@pytest.mark.parametrize("threads", [2, 64])
@pytest.mark.parametrize("method", ["single", "complete", "average", "centroid", "ward"])
@pytest.mark.parametrize("formula", [SQEUCLIDEAN, CITYBLOCK], ids=lambda formula: formula.name)
def test_gigabytes_of_matrix_must_pay(threads, method, formula):
    job = plan.Job.for_table(CpuBackend(threads), RULES[method], 60_000, 384, Metric(formula, None))
    chosen = plan.choose(job, 10**11)
    lean = [timing.seconds(job, route) for route in plan.routes(job, 10**11) if peak_bytes(job, route) < 10**9]
    assert peak_bytes(job, chosen) < 1.5e9 or 1.5 * timing.seconds(job, chosen) <= min(lean, default=np.inf)


@pytest.mark.parametrize("threads", [2, 64])
def test_ward_without_means_takes_no_large_matrix(threads):
    cpu = CpuBackend(threads)
    words = squared(Pairs(sparse.csr_array(np.tri(30)), "euclidean", {}).read(cpu)).metric
    for d, metric in ((1, words), (10, Metric(square_of(EVEN_GOWER), None))):
        job = plan.Job.for_table(cpu, RULES["ward"], 60_000, d, metric)
        assert peak_bytes(job, plan.choose(job, 10**11)) < 1.5e9


@pytest.mark.parametrize("formula", [SQEUCLIDEAN, CITYBLOCK], ids=lambda formula: formula.name)
@pytest.mark.parametrize("d", [2, 3, 5])
def test_complete_linkage_in_few_columns_is_near_linear(formula, d):
    assert planned(CpuBackend(2), "complete", 400_000, d, formula)[1].space == "subtrees"
