"""Turns the JSON lines of a comparison into a Markdown table and a chart.

usage: report.py RESULTS CHART
"""

import json
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

NAMES = {
    "layby": "Layby",
    "restate": "Restate",
    "langgraph": "LangGraph",
    "dbos": "DBOS",
    "temporal": "Temporal",
}

Medians = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Measure:
    key: str
    label: str
    more_is_better: bool = False
    charted: bool = False


MEASURES = [
    Measure("cycles_per_s", "Cycles per second", more_is_better=True, charted=True),
    Measure("cpu_ms_per_cycle", "CPU per cycle, client included, ms", charted=True),
    Measure("answer_to_tool_p50_ms", "Answer to tool start, p50, ms", charted=True),
    Measure("answer_to_tool_p99_ms", "Answer to tool start, p99, ms"),
    Measure("rss_idle_mib", "Idle memory, MiB", charted=True),
    Measure("restart_s", "`kill -9` to first resumed tool, s"),
    Measure("server_cpu_ms_per_cycle", "CPU per cycle, server alone, ms"),
    Measure("server_rss_idle_mib", "Idle memory, server alone, MiB"),
]


def medians(results: Path) -> Medians:
    runs = [json.loads(line) for line in results.read_text().splitlines()]
    return {
        name: {m.key: statistics.median(run[m.key] for run in own) for m in MEASURES}
        for peer, name in NAMES.items()
        if (own := [run for run in runs if run["peer"] == peer])
    }


def shown(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def table(systems: Medians) -> str:
    lines = [f"| | {' | '.join(systems)} | Against the best peer |"]
    lines.append("|---" * (len(systems) + 2) + "|")
    for measure in MEASURES:
        own, *others = figures = [system[measure.key] for system in systems.values()]
        # A peer with no server reads 0 for it.
        rivals = [figure for figure in others if figure]
        if not rivals:
            continue
        if measure.more_is_better:
            ratio = f"{own / max(rivals):.1f} times"
        else:
            ratio = f"1/{min(rivals) / own:.1f}"
        cells = " | ".join(shown(figure) if figure else "" for figure in figures)
        lines.append(f"| {measure.label} | {cells} | {ratio} |")
    return "\n".join(lines)


def chart(systems: Medians) -> str:
    """One panel for each measure, on linear scales that start at zero."""
    row, width, longest = 24, 380, 220
    height = row * (len(systems) + 2)
    parts = []
    for index, measure in enumerate(m for m in MEASURES if m.charted):
        left, top = 16 + index % 2 * width, 28 + index // 2 * height
        better = "more" if measure.more_is_better else "less"
        parts.append(
            f'<text x="{left}" y="{top}" font-weight="600">{measure.label}'
            f'<tspan font-weight="400" fill="#667"> ({better} is better)</tspan></text>'
        )
        most = max(system[measure.key] for system in systems.values())
        for place, (name, system) in enumerate(systems.items(), 1):
            y, length = top + place * row, longest * system[measure.key] / most
            colour = "#1f6feb" if place == 1 else "#9aa4b2"
            parts.append(
                f'<text x="{left}" y="{y}">{name}</text>'
                f'<rect x="{left + 80}" y="{y - 13}" width="{length:.1f}" height="16"'
                f' fill="{colour}"/>'
                f'<text x="{left + 86 + length:.1f}" y="{y}">{shown(system[measure.key])}</text>'
            )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * width + 16}" height="{2 * height}"'
        ' font-family="sans-serif" font-size="12" fill="#1c2330">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )


if __name__ == "__main__":
    found = medians(Path(sys.argv[1]))
    print(table(found))
    Path(sys.argv[2]).write_text(chart(found))
