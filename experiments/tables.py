"""Markdown tables, and their spread over seeds."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Rows = Sequence[Mapping[str, Any]]

_collecting: list[dict[str, Rows]] = []


class Remark(str):
    """A cell's text that may differ between seeds, and so does not name its row."""


def write_table(path: Path, rows: Rows) -> None:
    """Print rows as a Markdown table, and save it."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([_text(r.get(c)) for c in columns] for r in rows)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    path.write_text(table, "utf-8")
    print(table, flush=True)
    for tables in _collecting:
        tables[path.stem] = rows


@contextlib.contextmanager
def collected() -> Iterator[dict[str, Rows]]:
    """The tables that are written meanwhile, by name."""
    _collecting.append({})
    try:
        yield _collecting[-1]
    finally:
        _collecting.pop()


def write_spreads(out: Path, seeds: Sequence[Mapping[str, Rows]]) -> dict[str, Rows]:
    """Write each table again, with its measurements' means and ranges over the seeds.

    Rows are matched by their texts, and then in order.
    """
    spreads: dict[str, Rows] = {}
    for name in seeds[0]:
        groups: dict[tuple, list[Mapping[str, Any]]] = {}
        for tables in seeds:
            labels = [tuple(x for x in row.values() if type(x) is str) for row in tables[name]]
            for number, (label, row) in enumerate(zip(labels, tables[name], strict=True)):
                groups.setdefault((label, labels[:number].count(label)), []).append(row)
        spreads[name] = [
            {x: _spread([row.get(x) for row in rows]) for x in rows[0]} for rows in groups.values()
        ]
        write_table(out / f"{name}.md", spreads[name])
    return spreads


def _spread(values: list[Any]) -> Any:
    if isinstance(values[0], Remark):
        return "; ".join(filter(None, dict.fromkeys(values)))
    numbers = [x for x in values if isinstance(x, float | int | np.number)]
    if len(numbers) < len(values):  # A mean of only some seeds would flatter.
        return f"in {len(numbers)} of {len(values)} seeds" if numbers else values[0]
    if len(set(values)) == 1 and isinstance(values[0], int):
        return values[0]
    return {"mean": float(np.mean(values)), "range": float(np.ptp(np.array(values, float)))}


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return f"{_text(value['mean'])} ({_text(value['range'])})"
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(float(value)) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)
