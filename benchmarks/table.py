"""Prints what several runs measured, as medians with their spread."""

import statistics


def summary(values):
    median = statistics.median(values)
    return f"{median:.3g} ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else f"{median:.3g}"


def print_table(columns, ratio=False):
    """`columns` has, for each heading, a list of runs. A run maps what was measured to its figure."""
    rows = [["", *columns, *(["ratio"] if ratio else [])]]
    for measure in next(iter(columns.values()))[0]:
        samples = [[run[measure] for run in runs] for runs in columns.values()]
        medians = [statistics.median(each) for each in samples]
        quotient = f"{medians[0] / medians[-1]:.2f}" if medians[-1] else "-"  # CPU time can read as none.
        rows.append([measure, *map(summary, samples), *([quotient] if ratio else [])])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    print(flush=True)
