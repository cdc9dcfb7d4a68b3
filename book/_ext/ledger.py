"""The `ledger` directive: a table, for each page, of the claims that it checked in this build."""

import json
from collections import Counter
from pathlib import Path

from docutils import nodes
from sphinx.util.docutils import SphinxDirective
from sphinx.util.nodes import make_refnode

HEADINGS = ("Claim", "Stated", "Computed", "Status")


class placeholder(nodes.General, nodes.Element):
    """Stands for the ledger until every page has run."""


class Ledger(SphinxDirective):
    def run(self):
        return [placeholder()]


def rows_path(app, docname):
    return Path(app.doctreedir, "ledger", f"{docname}.json")


def table_row(texts):
    entries = [nodes.entry("", nodes.paragraph(text=text)) for text in texts]
    for entry, heading in zip(entries, HEADINGS, strict=True):
        entry["classes"].append(heading.lower())
    return nodes.row("", *entries)


def table(rows):
    body = nodes.tbody()
    for row in rows:
        line = table_row(row[heading.lower()] for heading in HEADINGS)
        line["classes"].append(nodes.make_id(row["status"]))
        if row["note"]:
            line[0] += nodes.paragraph(text=row["note"], classes=["remark"])
        body += line
    columns = [nodes.colspec(colwidth=1) for _ in HEADINGS]
    group = nodes.tgroup("", *columns, nodes.thead("", table_row(HEADINGS)), body, cols=4)
    return nodes.table("", group, classes=["ledger", "colwidths-auto"])


def sections(app, here):
    for docname in sorted(app.env.found_docs):
        path = rows_path(app, docname)
        if not (path.exists() and (rows := json.loads(path.read_text()))):
            continue
        title = app.env.titles[docname].astext()
        counts = Counter(row["status"] for row in rows)
        tally = "; ".join(f"{status}: {count}" for status, count in counts.most_common())
        summary = nodes.paragraph(text="Computed in ")
        summary += make_refnode(app.builder, here, docname, None, nodes.Text("the chapter"))
        summary += nodes.Text(f". {tally.capitalize()}.")
        heading = nodes.title(text=title)
        yield nodes.section("", heading, summary, table(rows), ids=[nodes.make_id(docname)])


def fill(app, doctree, docname):
    for node in list(doctree.findall(placeholder)):
        node.replace_self(list(sections(app, docname)))


def setup(app):
    app.add_directive("ledger", Ledger)
    app.connect("doctree-resolved", fill)
    return {"parallel_read_safe": True}
