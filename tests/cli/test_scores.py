"""Lists of pairs, similarities, and pairs that have no score or two."""

import re
import shlex
from itertools import combinations, permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from tests.support.samples import assert_tree

NAMES = ["007", "1e5", "NA", "#4", "yew"]
D = squareform([0.011, 0.152, 0.158, 0.17, 0.155, 0.15, 0.171, 0.013, 0.19, 0.135])
HALF, BOTH, ALL = [*combinations(range(5), 2)], [*permutations(range(5), 2)], [*product(range(5), repeat=2)]
TREE = "--tree", "z.npy"
BLAST = "{}\t{}\t{:.3f}\t{}\t3\t0\t1\t300\t1\t300\t1e-50\t{}\n"


def lines(form, scores, pairs=ALL, names=NAMES):
    return "".join(form.format(names[i], names[j], scores[i, j]) for i, j in pairs)


def square(scores):
    rows = [["", *"abcde"], *([name, *row] for name, row in zip("abcde", scores, strict=True))]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def suggested(error, flag):
    return shlex.split(re.search(rf"{flag}( --similarity| [\d.%]+| inf| mean)?", error)[0])


IDENTITY = 100 - 100 * D
HITS = lines(BLAST.format("{}", "{}", 0, 300, 500).replace("0.000", "{:.3f}"), IDENTITY, names="abcde")
WRITTEN = {
    "Mash": (lines("{}\t{}\t{:g}\t0\t645/1000\n", D), D),
    "FastANI": (lines("{}\t{}\t{:g}\t18\t20\n", IDENTITY, BOTH, "abcde"), 100 * D),
    "BLAST 6": (HITS, 100 * D),
    "BLAST 10": (HITS.replace("\t", ","), 100 * D),
    "BLAST 7": ("# BLASTN 2.12.0+\n" + HITS.replace("\nc\ta", "\n# Query: c\n# 5 hits\nc\ta") + "# done\n", 100 * D),
    "headed": ("left,right,similarity\n" + lines("{},{},{}\n", 1 - D, HALF), D),
    "score first": ("distance;one;other\n" + lines("{2};{0};{1}\n", D, HALF, "abcde").replace(".", ","), D),
    "pandas": (",source,target,distance\n" + "".join(f"{i + 5 * j},{i},{j},{D[i, j]}\n" for i, j in HALF), D),
}


@pytest.mark.parametrize("writer", WRITTEN)
def test_a_list_of_pairs_is_noticed_and_the_advice_works(cluster, writer):
    content, distances = WRITTEN[writer]
    flags = suggested(cluster(content).error, "--pairs")
    assert cluster(content, *flags, *TREE, "--clusters", 3).labels == [0, 0, 1, 1, 2]
    assert_tree(squareform(distances), "average")


@pytest.mark.parametrize("names", [NAMES, ["01", "1", "1.0", "001", "10"]])
def test_names_stay_text_in_their_order(cluster, names):
    assert cluster(lines("{} {} {}\n", D, HALF, names), "--pairs").ids == names


def test_names_that_differ_only_in_spelling_stay_two_and_are_told(cluster):
    outcome = cluster("Ash,elm,0.1\nash,fir,0.2\n", "--pairs")
    assert outcome.labels == [0, 0, 1, 1]
    assert "'Ash' and 'ash'" in outcome.said("note")


def test_the_smallest_lists(cluster):
    assert cluster("a,b,0.1\n", "--pairs", "--height", 0.2).labels == [0, 0]
    assert cluster("a,a,0\nb,b,0\nc,c,0\n", "--pairs").labels == [0, 1, 2]
    assert cluster("a,b,0\nc,d,NA\n", "--pairs", "--height", 0).labels == [0, 0, 1, 2]


@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted", "ward"])
@pytest.mark.parametrize("similar", [False, True])
def test_random_lists_give_the_tree_of_their_filled_matrix(cluster, method, similar):
    rng = np.random.default_rng(0)
    ends, scores = np.r_[np.c_[:12, :12], rng.integers(12, size=(150, 2))], rng.random(162).round(6)
    scores[ends[:, 0] == ends[:, 1]] = 0
    nearest = np.full((12, 12), np.nan)
    np.fmin.at(nearest, tuple(ends.T), scores)
    filled = np.nan_to_num((np.fmin(nearest, nearest.T) + np.fmax(nearest, nearest.T)) / 2, nan=1)
    content = "".join(f"n{i},n{j},{1 - s if similar else s}\n" for (i, j), s in zip(ends, scores, strict=True))
    flags = ("--similarity", "--absent", 0) if similar else ("--absent", 1)
    assert cluster(content, "--pairs", "--method", method, *flags, *TREE).status == 0
    assert_allclose(np.load("z.npy")[:, 2], hierarchy.linkage(squareform(filled), method)[:, 2])


@pytest.mark.parametrize(
    ("flags", "height"), [([], 3), (["--directions", "nearer"], 2), (["--directions", "farther"], 4)]
)
def test_two_directions(cluster, flags, height):
    outcome = cluster("a,b,98\nb,a,96\nb,a,90\n", "--pairs", "--similarity", *flags, *TREE)
    assert np.load("z.npy")[0, 2] == height
    assert "up to 2 apart" in outcome.said("two ways")
    assert "the nearest" in outcome.said("repeats")


def test_a_short_perfect_hit_does_not_beat_the_alignment(cluster):
    hits = [("a", "b", 100, 20, 38), ("a", "b", 91.5, 300, 500), ("b", "a", 91.5, 300, 500)]
    cluster("".join(BLAST.format(*hit) for hit in hits), "--pairs", "--similarity", *TREE)
    assert np.load("z.npy")[0, 2] == 8.5


CHAIN = "a,b,0.1\nb,c,0.2\nd,e,0.3\n"


def test_unlisted_pairs(cluster):
    assert cluster(CHAIN, "--pairs", "--plot", "t.svg", "--report", "t.html").labels == [0, 0, 0, 1, 1]
    assert cluster(CHAIN, "--pairs", "--method", "complete", "--height", 0.5).labels == [0, 0, 1, 2, 2]
    average = CHAIN, "--pairs", "--method", "average", "--height", 0.5
    assert cluster(*average, *suggested(cluster(*average).error, "--absent")).labels == [0, 0, 1, 2, 2]
    advice = suggested(cluster(*average, "--absent", 0.2).error, "--absent")
    assert cluster(*average, *advice).labels == [0] * 5
    assert cluster(CHAIN + "c,d,0.9\n", "--pairs").labels == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(("top", "right", "wrong"), [(1, "0.987", "98.7"), (100, "98.7", "0.987")])
@pytest.mark.parametrize("form", ["pairs", "square"])
def test_a_cut_off_is_in_the_units_of_the_scores_and_includes_its_equal(cluster, top, right, wrong, form):
    scores = (top - top * D).round(6)
    given = (lines("{},{},{}\n", scores), "--pairs") if form == "pairs" else (square(scores),)
    advice = suggested(cluster(*given, "--similarity", "--height", wrong).error.partition("pass")[2], "--height")
    for height in (["--height", right], ["--height", "98.7%"], advice):
        assert cluster(*given, "--similarity", *height).labels == [0, 0, 1, 1, 2]
    assert cluster(*given, "--similarity", "--height", "98.8%").labels == [0, 0, 1, 2, 3]


def test_the_absent_score_that_is_advised_is_taken(cluster):
    given = "a,b,90.12345678951\nb,c,99\n", "--pairs", "--similarity", "--height", 95
    assert cluster(*given, *suggested(cluster(*given, "--absent", 99).error, "--absent")).labels == [0, 1, 1]


def test_scores_beyond_a_hundred(cluster):
    assert cluster("a,b,900\nb,c,150\n", "--pairs", "--similarity", "--height", 200).labels == [0, 0, 1]


@pytest.mark.parametrize(
    ("content", "arguments"),
    [
        (lines("{},{},{}\n", 1 - D), ["--pairs"]),
        (lines("{},{},{}\n", IDENTITY / 100, HALF).join(["one,other,score\n", ""]), ["--pairs"]),
        (square(1 - D), []),
        (square(1 - D), ["--metric", "precomputed"]),
        (square(np.tril(1 - D)), ["--metric", "precomputed"]),
        ("".join(",".join(map(str, row)) + "\n" for row in 1 - D), []),
        ("".join(" ".join(map(str, ["abcde"[i], *1 - D[i, : i + 1]])) + "\n" for i in range(5)), []),
    ],
)
def test_similarities_are_never_taken_for_distances(cluster, content, arguments):
    assert "--similarity" in cluster(content, *arguments).error
    assert cluster(content, *arguments, "--similarity", *TREE).status == 0
    assert_tree(squareform(D), "average")


def test_distances_that_only_look_like_percentages(cluster):
    assert "--no-similarity" in cluster("a,b,80\nb,c,95\n", "--pairs").error
    assert cluster("a,b,80\nb,c,95\n", "--pairs", "--no-similarity", "--height", 90).labels == [0, 0, 1]


def test_fastanis_matrix(cluster):
    content = "4\na\nb\t98.5\nc\t80.5\t81\nd\tNA\tNA\tNA\n"
    assert "--similarity" in cluster(content).error
    advice = suggested(cluster(content, "--similarity").error, "--absent")
    assert cluster(content, "--similarity", *advice, "--height", 95).labels == [0, 0, 1, 2]


def test_a_matrix_whose_pairs_never_join(cluster):
    content = square(np.where(D > 0.1, np.nan, D))
    advice = suggested(cluster(content, "--metric", "precomputed").error, "--absent")
    assert cluster(content, *advice, "--report", "t.html").labels == [0, 0, 1, 1, 2]


def test_an_asymmetric_matrix_is_refused_in_the_commands_words(cluster):
    lopsided = D * np.where(np.tri(5), 1.5, 0.5)
    error = cluster(square(lopsided), "--metric", "precomputed").error
    assert "line 2 (a) and line 3 (b) have 0.0055 one way and 0.0165 the other" in error
    assert cluster(square(lopsided), *suggested(error, "--directions"), *TREE).status == 0
    assert_tree(squareform(D), "average")


@pytest.mark.parametrize("scores", [1 - D, 1 - squareform(D)])
def test_similarities_in_an_array(command, scores):
    np.save("s.npy", scores)
    assert command("cluster", "s.npy", "--similarity", "--height", 0.9).labels == [0, 0, 1, 1, 2]


def test_the_score_among_several_columns(cluster):
    content = "one,other,km,hours\na,b,9,1\nb,c,2,7\n"
    assert "--columns km or --columns hours" in cluster(content, "--pairs").error
    assert cluster(content, "--pairs", "--columns", "hours", "--height", 3).labels == [0, 0, 1]
    assert cluster(content, "--pairs", "--columns", "other,one,km", "--height", 3).labels == [0, 1, 0]


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("a,b,0.1\nb,,0.2\n", "", "line 2, column column2: a pair needs two names"),
        ("a,b,0.1\nb,c,-0.2\n", "", "line 2.*is negative"),
        ("a,b,0.1\nb,c,0.3\nc,d,far\n", "", "line 3.*'far' is not a number"),
        ("a,b\nb,c\nc,a\n", "--no-header", "two columns of names and one of numbers"),
        ("a,a,0\n", "", "at least two names"),
        (WRITTEN["Mash"][0], "--similarity", "Mash writes distances"),
        (CHAIN, "--metric cosine", "not for --metric cosine"),
        (CHAIN, "--transpose", "does not apply"),
    ],
)
def test_faulty_lists(cluster, content, arguments, message):
    assert re.search(message, cluster(content, "--pairs", *arguments.split()).error)
