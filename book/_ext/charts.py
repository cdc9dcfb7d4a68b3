"""Serve Vega from the book itself, and only to the pages that have a chart."""

from pathlib import Path

from docutils import nodes


def add_scripts(app, pagename, templatename, context, doctree):
    if doctree and any("chart-view" in raw.astext() for raw in doctree.findall(nodes.raw)):
        app.add_js_file("vega.js", loading_method="defer")
        app.add_js_file("charts.js", loading_method="defer")


def write_vega(app, exception):
    import vl_convert  # starts threads, so it waits until Sphinx has finished forking

    if exception is None:
        # The bundle's top-level names would collide with the theme's.
        script = f"(function () {{\n{vl_convert.javascript_bundle()}\n}})();\n"
        Path(app.outdir, "_static", "vega.js").write_text(script, encoding="utf-8")


def setup(app):
    app.connect("html-page-context", add_scripts)
    app.connect("build-finished", write_vega)
    return {"parallel_read_safe": True}
