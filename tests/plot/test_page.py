"""`plot.explore`, in a real browser."""

import csv
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from scipy.cluster import hierarchy
from selenium.webdriver import ActionChains, Keys

import gpuclust
from gpuclust import plot
from tests.support import browser as browsers
from tests.support.browser import wait, wait_for_page
from tests.support.pictures import chain, forest, numbered

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3)) + 6 * np.eye(3)[np.arange(300) % 3]
Z = hierarchy.linkage(X, "average")
TIED = hierarchy.linkage(RNG.integers(0, 12, (150, 2)) / 10, "single")
AWKWARD = [
    "</script><script>document.title = 'ran'</script>",
    "<img src=x onerror=\"document.title = 'ran'\">",
    "<!-- $title &amp; ${content} \\",
    'a "quoted", name; here',
    "two\nlines",
    "Zoë 東京 😀 \u2028",
    "-1.5",
]
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(1,2)", "\t=1"]


class Reader:
    """Uses a page through its controls."""

    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder

    def open(self, z, **given):
        self.browser.get(plot.explore(z, self.folder / "page.html", **given).path.as_uri())
        wait_for_page(self.browser)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((element) => element.textContent)"
        return self.browser.execute_script(script, selector)

    def enter(self, field, value):
        self.find(field).send_keys(Keys.CONTROL, "a", Keys.NULL, str(value), Keys.ENTER)

    def download(self):
        path = self.folder / "clusters.csv"
        self.find("#download").click()
        wait(self.browser, lambda: path.exists() and path.stat().st_size)
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.reader(file))
        path.unlink()
        return rows

    def labels(self):
        """What the download would hold. Browsers ration real downloads."""
        text = self.browser.execute_script("return labelsAsCsv(view.clusters, null)")
        return [int(line.split(",")[1]) for line in text.splitlines()[1:]]


@pytest.fixture(scope="module")
def shared_reader(tmp_path_factory):
    if not (browsers.CHROMIUM and browsers.DRIVER):
        pytest.skip("needs chromium and chromedriver on the PATH")
    folder = tmp_path_factory.mktemp("browser")
    with browsers.start_browser(folder) as browser:
        yield Reader(browser, folder)


@pytest.fixture
def reader(shared_reader):
    yield shared_reader
    assert not shared_reader.browser.get_log("browser")  # no script failed, and nothing was fetched


@pytest.mark.slow
@pytest.mark.parametrize(
    "z",
    [hierarchy.linkage(X, "centroid"), TIED, forest(300, 5), chain(20_000)],
    ids=["falling", "tied", "forest", "deep"],
)
def test_its_cut_is_that_of_cut(reader, z):
    reader.open(z, n_clusters="stable", min_size=4)
    assert reader.labels() == gpuclust.cut(z, "stable", min_size=4).tolist()
    reader.enter("#count", 40)
    assert reader.labels() == gpuclust.cut(z, 40, min_size=4).tolist()
    reader.enter("#min-size", 1)
    at = float(z[-30, 2])
    for height in (at, at * (1 - 1e-14), at * (1 - 1e-9), 0.0, np.inf):
        reader.enter("#height", height)
        assert reader.labels() == gpuclust.cut(z, height=height).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("logarithmic", [False, True])
def test_dragging_the_cut_changes_the_count_the_sizes_and_the_download(reader, logarithmic):
    reader.open(Z)
    if logarithmic:
        reader.find("#logarithmic").click()
    assert reader.texts("#summary") == ["300 rows in 3 clusters"]
    ActionChains(reader.browser, 1).drag_and_drop_by_offset(reader.find("#cut .handle"), 0, 90).perform()
    labels = eval(reader.find("#call").text)
    assert reader.texts("#summary") == [f"300 rows in {labels.max() + 1} clusters"]
    assert labels.max() > 3
    sizes = [int(text.split()[0]) for text in reader.texts("#clusters .size")]
    assert sizes == sorted(np.bincount(labels), reverse=True)[:30]
    assert reader.download() == [["row", "cluster"], *([str(row), str(label)] for row, label in enumerate(labels))]


@pytest.mark.slow
def test_an_open_cluster_shows_its_description_subtree_and_members(reader):
    frame = pd.DataFrame(X, [f"ant {row}" for row in range(300)], ["legs", "mass", "age"])
    reader.open(Z, data=frame, n_clusters=2)
    reader.enter("#count", 3)
    labels = gpuclust.cut(Z, 3)
    expected = gpuclust.describe(labels, frame, top=4).iloc[2]
    reader.find("#clusters li:nth-child(3) button").click()
    assert reader.texts("#heading, #typical") == ["Cluster 2: 100 rows", f"Most typical: {expected.medoid_name}"]
    assert "; ".join(reader.texts("#description li")) == expected.description
    members = reader.texts("#members .name")
    for _ in range(2):
        reader.find("#later").click()
        members += reader.texts("#members .name")
    assert sorted(members) == sorted(frame.index[labels == 2])
    shown = reader.find("#clusters li:nth-child(3) .badge").value_of_css_property("background-color")
    drawn = numbered(plot.dendrogram(Z, 3))[2][1]
    assert shown == "rgba({}, {}, {}, 1)".format(*(round(255 * part) for part in to_rgb(drawn)))

    reader.find("#subtree text").click()
    assert reader.find("#heading").text.startswith("Part of cluster 2")
    reader.enter("#search", "ANT 10")
    assert reader.texts("#heading, #members .found .name") == [f"Cluster {labels[10]}: 100 rows", "ant 10"]


@pytest.mark.slow
def test_text_stays_text(reader):
    names = AWKWARD + FORMULAS
    z = hierarchy.linkage(X[: len(names)])
    table = pd.DataFrame({AWKWARD[1]: names})
    reader.open(z, labels=names, data=table, n_clusters=1, title=AWKWARD[0] + AWKWARD[2])
    assert sorted(reader.texts("#members .name")) == sorted(names)
    assert [row[0] for row in reader.download()] == ["id", *AWKWARD, *("'" + name for name in FORMULAS)]
    reader.enter("#count", 12)
    assert any(text.startswith(f"{AWKWARD[1]}: always {AWKWARD[0]}") for text in reader.texts("#clusters .quiet"))
    reader.enter("#search", "<img")
    assert reader.texts("title:not(svg *), h1") == [AWKWARD[0] + AWKWARD[2]] * 2
    assert len(reader.texts("img, script")) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "z", [np.empty((0, 4)), [[0, 1, 0, 2]], forest(3, 3)], ids=["one row", "no height", "no merge"]
)
def test_it_works_inside_a_notebook(reader, z):
    notebook = reader.folder / "notebook.html"
    notebook.write_text(f"<!DOCTYPE html><meta charset='utf-8'>{plot.explore(z)._repr_html_()}", "utf-8")
    reader.browser.get(notebook.as_uri())
    reader.browser.switch_to.frame(0)
    wait_for_page(reader.browser)
    assert [int(row[1]) for row in reader.download()[1:]] == list(range(len(z) + 1))


@pytest.mark.slow
def test_names_that_do_not_fit_are_left_out_with_a_warning(reader):
    z, names = forest(2000, 1), [RNG.bytes(40).hex() for _ in range(2000)]
    with pytest.warns(UserWarning, match="of the 2,000 names fit"):
        reader.open(z, labels=names, n_clusters=5, max_size=90_000)
    assert (reader.folder / "page.html").stat().st_size <= 90_000
    assert reader.find("#typical").text.split(": ")[1] in names
    shown = [name for name in reader.texts("#members .name") if not name.startswith("row ")]
    assert shown == [names[int(row)] for row in reader.texts("#members .quiet")]
    assert reader.download()[:2] == [["row", "cluster"], ["0", "0"]]


@pytest.mark.slow
def test_a_million_leaves_fit_in_20_mb():
    """Every leaf, merge and height is at random, so that nothing compresses by luck."""
    n, nodes, merges = 2**20, RNG.permutation(2**20), []
    while len(nodes) > 1:
        merges.append(RNG.permutation(nodes).reshape(-1, 2))
        nodes = 2 * n - len(nodes) + np.arange(len(nodes) // 2)
    z = np.column_stack([np.concatenate(merges), np.sort(RNG.lognormal(size=n - 1)), np.zeros(n - 1)])
    assert len(plot.explore(z, labels=[f"sample_{row}" for row in range(n)]).html.encode()) <= 20e6


def test_it_needs_no_matplotlib(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    page = plot.explore(Z, str(tmp_path / "tree.html"), data=X)
    assert page.path.read_text("utf-8") == page.html


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"labels": ["a"]}, ValueError, "300 names"),
        ({"data": X[1:]}, ValueError, "299 rows"),
        ({"n_clusters": 301}, ValueError, "between 1 and"),
        ({"lables": []}, TypeError, "did you mean 'labels'"),
        ({"path": "no/such/folder.html"}, FileNotFoundError, "no folder"),
    ],
)
def test_bad_arguments(given, error, message):
    with pytest.raises(error, match=message):
        plot.explore(Z, **given)
