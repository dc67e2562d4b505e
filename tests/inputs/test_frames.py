"""Types come from a table's dtypes, whichever library made it."""

import datetime
import logging

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from gpuclust import AgglomerativeClustering, cdist, linkage, pdist, similarity
from tests.support.tables import by_loop

SIZES = ["small", "medium", "large", "huge"]
CELLS = {
    "age": [20, 35, 25, 60, 40],
    "height": [1.6, 1.8, 1.7, None, 2.0],
    "visits": [None, 0, 3, 1, 4],
    "pet": ["None", "cat", None, "None", "dog"],
    "size": ["huge", "small", "medium", None, "small"],
    "smokes": [True, False, False, None, True],
    "joined": [datetime.datetime(2020, 1, day) if day else None for day in (1, 5, 0, 9, 3)],
}


def gower_of_cells(x, y):
    parts = []
    for name, a, b in zip(CELLS, x, y, strict=True):
        if a is None or b is None:
            continue
        a, b = (SIZES.index(a), SIZES.index(b)) if name == "size" else (a, b)
        span = {"age": 40, "height": 0.4, "visits": 4, "size": 3, "joined": datetime.timedelta(8)}.get(name)
        parts.append(abs(a - b) / span if span else a != b)
    return np.mean(parts)


WANTED = by_loop(list(zip(*CELLS.values(), strict=True)), gower_of_cells)
PANDAS = pd.DataFrame(CELLS).astype({"size": pd.CategoricalDtype(SIZES, ordered=True)})
POLARS = pl.DataFrame(CELLS, schema_overrides={"size": pl.Enum(SIZES)})
ARROW = pa.Table.from_pandas(PANDAS.astype({"pet": "category"}))
FRAMES = {
    "pandas": PANDAS,
    "nullable": PANDAS.convert_dtypes(),
    "arrow": PANDAS.convert_dtypes(dtype_backend="pyarrow"),
    "objects": PANDAS.astype({"age": object, "pet": object}).assign(joined=PANDAS.joined.dt.tz_localize("UTC")),
    "dates": PANDAS.assign(joined=PANDAS.joined.dt.date),
    "categories": PANDAS.astype({"pet": "category"}),
    "polars": POLARS,
    "polars categories": POLARS.cast({"pet": pl.Categorical, "joined": pl.Date}),
    "arrow table": ARROW,
    "arrow chunks": pa.concat_tables([ARROW[:2], ARROW[2:]]),
    "record batch": ARROW.to_batches()[0],
    "arrow dictionaries in pandas": ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "arrow with an index": pa.Table.from_pandas(PANDAS.set_axis(list("vwxyz"))),
}


@pytest.mark.parametrize("name", FRAMES)
def test_types_are_inferred_and_logged(name, caplog):
    frame = FRAMES[name]
    with caplog.at_level(logging.INFO, "gpuclust"):
        assert_allclose(pdist(frame, "gower"), WANTED)
    assert "'visits' is interval, 'pet' is nominal, 'size' is ordinal, 'smokes' is symmetric" in caplog.text
    assert_allclose(cdist(frame[:1], frame[1:], "gower"), [WANTED[:4]])


def test_booleans_count_alike_as_words_and_as_numbers():
    truths, ages = [True, False, False, True], [1, 2, 4, 9]
    wanted = pdist(np.c_[truths, ages], "gower")
    for cells in (truths, ["yes" if truth else "no" for truth in truths], pd.Categorical(truths)):
        assert_allclose(pdist(pd.DataFrame({"member": cells, "age": ages}), "gower"), wanted)


def test_coded_categories_keep_their_meaning_in_arrow():
    frame = pd.DataFrame(
        {"code": pd.Categorical([10, 20, 90, None]), "grade": pd.Categorical([1, 9, 5, 9], [9, 1, 5], True)}
    )
    table = pa.Table.from_pandas(frame)
    for holder in (frame, table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert_allclose(pdist(holder, "gower"), [0.75, 0.75, 0.5, 1, 0, 1])


def test_chunks_with_dictionaries_of_their_own():
    def column(*dictionaries, ordered=True):
        chunks = [pa.DictionaryArray.from_arrays(list(range(len(d))), d, ordered=ordered) for d in dictionaries]
        return pa.table({"x": pa.chunked_array(chunks)})

    assert_allclose(
        cdist(column(["low"], ordered=False), column(["low", None], ["high", "low"], ordered=False)[2:], "nominal"),
        [[1, 0]],
    )
    assert_allclose(pdist(column(["low", "high"], ["low", "mid", "high"]), "gower")[:4], [1, 0, 0.5, 1])
    with pytest.raises(ValueError, match="chunks of column 'x' do not agree"):
        pdist(column(["low", "high"], ["high", "low"]), "gower")


def test_columns_may_share_a_name_or_have_that_of_a_method():
    cells = [[1, "a", 0], [3, "b", 0], [2, "a", 1]]
    for names in (["x", "x", "y"], ["detach", "tocsr", "columns"]):
        table = pa.table(list(map(list, zip(*cells, strict=True))), names)
        for frame in (pd.DataFrame(cells, columns=names), table):
            assert_allclose(pdist(frame, "gower"), pdist(cells, "gower"))


def test_a_function_gets_the_cells_of_any_frame():
    for frame in (PANDAS[["age", "pet"]], POLARS["age", "pet"], ARROW.select(["age", "pet"])):
        assert_array_equal(pdist(frame, lambda x, y: abs(x[0] - y[0]) + (y[1] == "dog"))[:4], [15, 5, 40, 21])


def test_lists_and_arrays_of_mixed_values(backend):
    rows = [[1.0, "a", 10], [3.0, "b", None], [2.0, "a", 30]]
    for table in (rows, np.array(rows, object), np.ma.masked_equal([[1, 0, 10], [3, 1, -1], [2, 0, 30]], -1)):
        assert_allclose(pdist(table, "gower", backend=backend), [1, 0.5, 0.75])
    assert_allclose(pdist([[-8], [-2], [0]], "gower", backend=backend), [0.75, 1, 0.25])
    assert_allclose(pdist([[-1e308, 5], [0, 5], [1e308, 5]], "gower", backend=backend), [0.25, 0.5, 0.25])
    assert_allclose(pdist(np.array([[2**60], [2**60 + 1]]), "nominal", backend=backend), [1])
    assert_allclose(pdist(rows, "nominal", missing="pairwise", w={0: 3}, backend=backend), [1, 0.8, 1])


def test_unused_levels_count_only_between_used_ones():
    table = pd.DataFrame({"grade": [1, 2, 5]})
    assert_allclose(pdist(table, "gower", levels={"grade": range(9)}), [0.25, 1, 0.75])
    assert_allclose(pdist(table, "gower", types={"grade": "rank"}, levels={}), [0.5, 1, 0.5])
    assert_allclose(similarity(table, "ordinal", levels={"grade": range(1, 9)}), [7 / 8, 4 / 8, 5 / 8])
    assert_allclose(similarity(PANDAS[["size"]][:3], "ordinal", coefficient="jaccard"), [1 / 4, 2 / 4, 1 / 2])


def test_weights_in_a_series_go_by_name():
    found = pdist(pd.DataFrame({"a": [0, 1, 4], "b": [5, 0, 1]}), "gower", w=pd.Series({"b": 0, "a": 1}))
    assert_allclose(found, [0.25, 1, 0.75])


@pytest.mark.parametrize(
    ("metric", "parameter"), [("cityblock", "w"), ("hamming", "w"), ("seuclidean", "V"), ("mahalanobis", "VI")]
)
def test_numeric_metrics_match_names_too(metric, parameter):
    frame = pd.DataFrame(np.random.default_rng(0).integers(4, size=(30, 3)), columns=list("abc"))
    named = pd.Series({"a": 1, "b": 9, "c": 100})
    named = frame.cov() * np.outer(named, named) if parameter == "VI" else named
    shuffled = named.loc[list("cab"), list("bca")] if parameter == "VI" else named[list("cab")]

    def results(given):
        params = {parameter: given}
        model = AgglomerativeClustering(6, linkage="average", metric=metric, metric_params=params).fit(frame)
        across = cdist(frame[:4], frame, metric, **params)
        return pdist(frame, metric, **params), across, model.linkage_matrix_, model.predict(frame.iloc[::-1] + 1)

    for found, wanted in zip(results(shuffled), results(named.to_numpy()), strict=True):
        assert_array_equal(found, wanted)


def test_a_series_with_other_names_or_fewer():
    frame = pd.DataFrame({"a": [0, 1], "b": [0, 10]})
    assert pdist(frame, "cityblock", w=pd.Series([2, 3])) == 32
    assert pdist(frame, "cityblock", w=pd.Series({"b": 3})) == 31
    with pytest.raises(ValueError, match=r"V must be.*columns: 0"):
        pdist(frame, "seuclidean", V=pd.Series({"b": 3}))
    for labels, wrong in (("bA", "A"), ("bb", "b")):
        with pytest.raises(ValueError, match=f"'{wrong}' is repeated or not a column"):
            pdist(frame, "cityblock", w=pd.Series([2, 3], list(labels)))
    assert pdist(frame, lambda x, y, w: len(w), w=pd.Series({"b": 3})) == 1


def test_a_default_index_is_not_taken_for_names():
    frame = pd.DataFrame([[0, 0], [1, 10]])[[1, 0]]
    assert pdist(frame, "cityblock", w=pd.Series([2, 3])) == 23
    assert pdist(frame, "cityblock", w=pd.Series([2, 3], [0, 1])) == 32


def test_a_missing_value_among_large_integers_gets_advice_that_works():
    with pytest.raises(ValueError, match="gower"):
        pdist(pd.DataFrame({"t": pd.array([2**60, None], "Int64")}), "hamming")


@pytest.mark.parametrize("metric", ["hamming", "nominal"])
@pytest.mark.parametrize("large", [2**53, -(2**62), 2**63, 10**30])
def test_large_integers_stay_apart(backend, metric, large):
    rows = [[large, 0], [large + 1, 0], [large, 1]]
    halves = [[code, other / 2] for code, other in rows]
    tables = [rows, halves, np.array(rows, object), pd.DataFrame(halves)]
    if large < 2**64:
        array = np.array(rows, np.int64 if large < 2**63 else np.uint64)
        tables += [array, pl.DataFrame({"a": array[:, 0], "b": [0.0, 0.0, 0.5]})]
        tables += [csr_array(array)] * (metric == "hamming")
        assert_array_equal(cdist(array, np.array([[large, 0.0]]), metric, backend=backend), [[0], [0.5], [0.5]])
    for table in tables:
        assert_array_equal(pdist(table, metric, backend=backend), [0.5, 0.5, 1])
        assert_array_equal(cdist(table[:1], table[1:], metric, backend=backend), [[0.5, 0.5]])


def test_large_integers_beside_missing_values():
    cells = {"a": [2**60 + 1, 2**60, None, 2**61], "b": [1, 1, 1, 1]}
    for frame in (pd.DataFrame(cells, dtype="Int64"), pl.DataFrame(cells), pa.table(cells)):
        assert_array_equal(pdist(frame, "nominal", missing="pairwise"), [0.5, 0, 0.5, 0, 0.5, 0])
        assert_array_equal(pdist(frame, "gower"), [0, 0, 0.5, 0, 0.5, 0])


def test_named_traits():
    table = pd.DataFrame({"cough": ["yes", "no", "no"], "age": [1, 2, 3]})
    found = pdist(table, "gower", types={"cough": "asymmetric"}, levels={"cough": ["no", "yes"]})
    assert_allclose(found, [0.75, 1, 0.5])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_numeric_metrics_take_frames(make):
    frame = make({"a": [1, 2, 4], "b": [0.5, None, 1.0], "c": [True, False, True]})
    table = [[1, 0.5, 1], [2, np.nan, 0], [4, 1, 1]]
    assert_array_equal(linkage(frame, missing="pairwise"), linkage(table, missing="pairwise"))
    assert_array_equal(pdist(make({"a": [True, True], "b": [True, False]}), "jaccard"), [0.5])
    with pytest.raises(ValueError, match=r"row 0, column 'pet' holds 'cat'.*gower"):
        pdist(make({"a": [1, 2], "pet": ["cat", "dog"]}))
    with pytest.raises(ValueError, match="same columns"):
        cdist(frame, make({"b": [1], "a": [1], "c": [True]}), "gower")


@pytest.mark.parametrize("stray", ["n/a", "#DIV/0!", "about 10", "1,5"])
@pytest.mark.parametrize("numbers", [["1", "2", "7"], [1, 2.5, 7]])
def test_a_stray_cell_never_turns_numbers_nominal(numbers, stray):
    frame = pd.DataFrame({"mass": [*numbers[:2], stray, numbers[2]]})
    for metric, params in (("gower", {}), ("gower", {"types": {"mass": "interval"}}), ("euclidean", {})):
        with pytest.raises(ValueError, match=f"row 2, column 'mass' holds '{stray}'"):
            pdist(frame, metric, **params)
    assert_array_equal(pdist(frame, "gower", types={"mass": "nominal"}), np.ones(6))


@pytest.mark.parametrize(
    ("cells", "params", "message"),
    [
        ([3, 0, 1], {"types": {"x": "log"}}, "positive numbers, but row 1, column 'x' holds 0"),
        ([0, 2, 1], {"types": {"x": "asymmetric"}}, "0 or 1, but row 1, column 'x' holds 2"),
        (["a", "b", "c"], {"types": {"x": "symmetric"}}, "two values, but row 2"),
        (["a", "b", "c"], {"types": {"x": "ordinal"}}, "no order: pass levels"),
        (["a", "b", "c"], {"levels": {"x": ["a", "c"]}}, "row 1, column 'x' holds 'b', which is not among"),
        (["a", "b", "c"], {"levels": {"x": ["a", "b", "c", "a"]}}, "distinct"),
        ([1, np.inf, 2], {}, "finite, but row 1"),
        ([[1], [2], [3]], {}, "single values"),
    ],
)
def test_cells_that_do_not_fit_their_type(cells, params, message):
    with pytest.raises(ValueError, match=message):
        pdist(pd.DataFrame({"x": cells}), "gower", **params)
