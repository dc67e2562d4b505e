"""Draw dendrogram.png, beside this file."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_sample_image

import gpuclust

pixels = load_sample_image("china.jpg").reshape(-1, 3)
pixels = np.random.default_rng(0).choice(pixels, 100_000, replace=False)
Z = gpuclust.linkage(pixels, "average")

figure = Figure((8, 3.4), dpi=130, layout="constrained")
ax = gpuclust.plot.dendrogram(Z, n_clusters=5, ax=figure.add_subplot())
ax.set_title("Average linkage of 100,000 pixels of a photo, by colour", fontsize=11)
figure.savefig(full_colour := io.BytesIO())
Image.open(full_colour).convert("RGB").quantize(128).save(Path(__file__).with_suffix(".png"), optimize=True)
