"""Turn the `#|` directives of a notebook into the cell tags that MyST-NB understands."""

import ast
import re

import nbformat

from book._ext.ledger import rows_path

DIRECTIVE = re.compile(r"^#\s?\|\s*([\w-]+):?[ \t]*(.*)\n?", re.MULTILINE)
# These pages are read for their argument; in the others the code is the subject.
ARGUMENTS = ("nbs/essays/", "book/validity")
LONG_IN_ARGUMENT, LONG_ELSEWHERE = 15, 40


def statements(code):
    try:
        return ast.parse(code).body
    except SyntaxError:  # IPython's magics
        return []


def only_imports(code):
    kinds = {type(node) for node in statements(code)}
    return bool(kinds) and kinds <= {ast.Import, ast.ImportFrom}


def folds(code, docname):
    """Whether a cell that does not say otherwise starts folded."""
    lines = len(code.splitlines())
    if not docname.startswith(ARGUMENTS):
        return lines > LONG_ELSEWHERE or (docname.startswith("nbs/") and only_imports(code))
    return lines > LONG_IN_ARGUMENT or only_imports(code) or bool(re.search(r"\balt\.", code))


def tag(cell, directives, docname):
    """Tag a code cell. Hidden cells are not tagged `remove-cell`, which would delay their run."""
    tags = cell.metadata.setdefault("tags", [])
    hidden = "hide" in directives
    if hidden or directives.get("output") == "false":
        tags.append("remove-output")
    if directives.get("eval") == "false":
        tags.append("skip-execution")
    fold = directives.get("code-fold")
    if hidden or directives.get("echo") == "false":
        tags.append("remove-input")
    elif fold == "true" or (fold is None and folds(cell.source, docname)):
        tags.append("hide-input")
        definitions = (ast.FunctionDef, ast.ClassDef)
        names = [node.name for node in statements(cell.source) if isinstance(node, definitions)]
        if names:
            cell.metadata["mystnb"] = {"code_prompt_show": f"Show the code: {', '.join(names)}"}
        elif only_imports(cell.source):
            whose = "module's" if "export" in directives else "page's"
            cell.metadata["mystnb"] = {"code_prompt_show": f"Show the {whose} imports"}


def kernel_call(call):
    source = f"import book._ext.kernel as _kernel; _kernel.{call}"
    return nbformat.v4.new_code_cell(source, metadata={"tags": ["remove-input", "remove-output"]})


def prepare(app, docname, source):
    if not app.env.doc2path(docname).endswith(".ipynb"):
        return
    notebook = nbformat.reads(source[0], 4)
    cells = []
    for cell in notebook.cells:
        # Only leading lines are directives, so that prose can quote one.
        directives = {}
        while found := DIRECTIVE.match(cell.source):
            directives[found[1]] = found[2].strip()
            cell.source = cell.source[found.end() :]
        cell.source = cell.source.strip("\n")
        if not cell.source or (cell.cell_type != "code" and "hide" in directives):
            continue
        if cell.cell_type == "code":
            tag(cell, directives, docname)
        cells.append(cell)
    finish = kernel_call(f"finish({str(rows_path(app, docname))!r})")
    notebook.cells = [kernel_call("start()"), *cells, finish]
    notebook.nbformat_minor = 5  # the added cells have ids
    source[0] = nbformat.writes(notebook)


def setup(app):
    app.connect("source-read", prepare)
    return {"parallel_read_safe": True}
