"""How things are timed and tabulated."""

import subprocess
import sys
import time


def best(call, budget=1.5):
    """The least of several warm runs, in seconds. A call that outlasts the budget runs twice."""
    times, started = [], time.perf_counter()
    while len(times) < 2 or time.perf_counter() - started < budget:
        before = time.perf_counter()
        call()
        times.append(time.perf_counter() - before)
    return min(times)


def once(call):
    """The seconds of one run, for a slow peer that has nothing to warm."""
    before = time.perf_counter()
    call()
    return time.perf_counter() - before


def fresh(code, **options):
    """Run code in a new interpreter: its wall seconds and its peak memory in bytes."""
    peak = "\nprint(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
    before = time.perf_counter()
    command = [sys.executable, "-c", code + peak]
    done = subprocess.run(command, check=True, capture_output=True, text=True, **options)
    return time.perf_counter() - before, 1024 * int(done.stdout.split()[-1])


def rounded(number):
    return f"{float(f'{number:.2g}'):,.10g}"


def span(seconds):
    for unit, size in ("h", 3600), ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size:
            return f"{rounded(seconds / size)} {unit}"
    return f"{rounded(seconds * 1e9)} ns"


def against(work, ours, peer, theirs, target=None):
    """A row that compares two times, and says whether the target ratio was met."""
    ratio = theirs / ours
    aim = "" if target is None else f"{target:,}×" + " **missed**" * (ratio < target)
    return work, span(ours), peer, span(theirs), f"{rounded(ratio)}×", aim


def table(title, header, rows):
    """Markdown lines, made as the rows are measured."""
    yield f"## {title}\n"
    yield "| " + " | ".join(header) + " |"
    yield "|" + "---|" * len(header)
    for row in rows:
        yield "| " + " | ".join(row) + " |"
    yield ""
