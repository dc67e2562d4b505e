"""Time `describe` and `plot.explore` on a million rows, and the opening of the page in Chromium."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import gpuclust
from tests.support.browser import start_browser, wait_for_page

N = 1_000_000


def timed(name, function, *arguments, **keywords):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **keywords)
    print(f"{name}: {time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s of CPU)", flush=True)
    return result


def descriptions(rng):
    labels = rng.integers(0, 8, N)
    numbers = rng.normal(size=(N, 10)) + 2 * np.eye(10)[labels]
    survey = pd.DataFrame(np.where(rng.random((N, 5)) < 0.03, np.nan, numbers[:, :5]), columns=list("abcde"))
    for name in "fghij":
        survey[name] = pd.Categorical.from_codes((labels + rng.integers(0, 2, N)) % 4, list("wxyz"))
    cells = np.repeat(np.arange(N), 10), rng.zipf(1.3, 10 * N) % 50_000 + np.repeat(labels, 10)
    counts = sparse.csr_array((np.ones(10 * N), cells))
    for table, metric in ((numbers, None), (survey, None), (counts, "cosine")):
        gpuclust.describe(labels[:3000], table[:3000], metric)  # compiles
    timed("describe, 10 numbers, 8 clusters", gpuclust.describe, labels, numbers)
    timed("describe, 10 numbers, 100,000 clusters", gpuclust.describe, rng.integers(0, N // 10, N), numbers)
    timed("describe, 10 mixed columns with missing values", gpuclust.describe, labels, survey)
    timed("describe, sparse counts", gpuclust.describe, labels, counts, "cosine")


def page(rng, folder):
    points, names = rng.normal(size=(N, 2)), [f"sample_{row}" for row in range(N)]
    z, path = gpuclust.linkage(points, "ward"), Path(folder, "page.html")
    timed("explore, with names and data", gpuclust.plot.explore, z, path, labels=names, data=points)
    with start_browser(folder) as browser:
        browser.get(path.as_uri())
        print(f"the page: {path.stat().st_size / 1e6:.1f} MB, opens in {wait_for_page(browser) / 1000:.1f} s")


if __name__ == "__main__":
    descriptions(np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as folder:
        page(np.random.default_rng(0), folder)
