"""The book's Sphinx extension: nbdev's directives, charts, the ledger and parallel execution."""


def setup(app):
    for part in ("cells", "charts", "ledger", "schedule"):
        app.setup_extension(f"{__name__}.{part}")
    return {"parallel_read_safe": True}
