"""Choose the pages to run, and run them two at a time."""

import os
from pathlib import Path

import sphinx.builders
import yaml

from book._ext.cells import ARGUMENTS


def select_pages(app, config):
    """For `make page`: a book of the pages in `PAGES` alone, where links may lead nowhere."""
    if not (pages := os.environ.get("PAGES", "").split()):
        return
    root, *others = pages
    toc = {"root": root} | ({"entries": [{"file": page} for page in others]} if others else {})
    path = Path(app.doctreedir, "_toc.yml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(toc))
    config.external_toc_path = str(path)
    config.include_patterns = pages
    config.suppress_warnings = [*config.suppress_warnings, "myst.xref_missing", "ref"]


def one_page_a_task(docnames, workers):
    """Sphinx's own batches would put every essay on one core.

    It takes waiting tasks from the end, so the slow pages go last in order to start first.
    """
    return [[name] for name in sorted(docnames, key=lambda name: name.startswith(ARGUMENTS))]


def parallel_reading(app, env, docnames):
    app.parallel = 2  # `jupyter-book build` has no option for this
    # These do nothing while pages are read, but do not say so.
    for name in ("sphinx_multitoc_numbering", "sphinx-mathjax-offline"):
        app.extensions[name].parallel_read_safe = True


def serial_writing(app, env):
    app.parallel = 1


def setup(app):
    sphinx.builders.make_chunks = one_page_a_task
    app.connect("config-inited", select_pages, priority=100)
    app.connect("env-before-read-docs", parallel_reading)
    app.connect("env-updated", serial_writing)
    return {"parallel_read_safe": True}
