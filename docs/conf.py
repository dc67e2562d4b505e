"""Sphinx settings. From the repository's root: ``sphinx-build -W -c docs . build/manual``.

The root is the source folder, so that a relative link works alike in the built manual and in a Git host's preview.
"""

from pathlib import Path

import gpuclust

project = "gpuclust"
release = gpuclust.__version__
root_doc = "docs/index"
include_patterns = ["*.md", "bench/README.md", "docs/**"]
exclude_patterns = [".*", "build", "docs/_templates"]
templates_path = [str(Path(__file__).with_name("_templates"))]

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "sphinx_copybutton"]
myst_heading_anchors = 3
default_role = "py:obj"
autodoc_typehints = "none"  # the docstrings give the types that a user may pass
autosummary_filename_map = {"gpuclust.Diana": "gpuclust.Diana-class"}  # some file systems ignore case
napoleon_use_ivar = True
strip_signature_backslash = True  # or `labels_` loses its underscore
napoleon_use_rtype = False
copybutton_exclude = ".gp, .go"  # prompts and output

html_theme = "furo"
html_title = f"gpuclust {release}"
html_show_copyright = False


def skip_what_others_wrote(app, what, name, member, skip, options):
    """The docstrings of scikit-learn's methods refer to pages of its own manual."""
    ours = (getattr(member, "__module__", None) or "").startswith("gpuclust")
    return skip or not (ours or name in ("fit_predict", "fit_transform"))


def setup(app):
    app.connect("autodoc-skip-member", skip_what_others_wrote)
