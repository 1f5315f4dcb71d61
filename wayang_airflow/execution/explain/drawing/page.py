"""Wraps the drawing's scripts and styles in a page that may load nothing and run nothing else."""

from __future__ import annotations

import base64
import hashlib
import html
import json
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent
_SCRIPTS = ("text.js", "layout.js", "graph.js", "outline.js", "plan.js", "panels.js", "view.js")
_DRAW_EMBEDDED = (
    'drawJobs(document.getElementById("wayang"), parseJson(document.getElementById("jobs").text));'
)


def render_html(explanations: list[dict[str, Any]]) -> str:
    """A whole page that draws these explanations, each as `Explanation.to_dict()` gives it."""
    # With "<" escaped, no text in the data can end its element.
    data = json.dumps(_finite(explanations)).replace("<", "\\u003c")
    outline = html.escape("\n".join(line for job in explanations for line in _outline(job)))
    body = (
        f'<noscript><pre>{outline}</pre></noscript><script type="application/json" id="jobs">{data}</script>'
    )
    return render_page(_DRAW_EMBEDDED, body=body)


def render_frame(explanations: list[dict[str, Any]]) -> str:
    """The page in a frame, so that it and a notebook keep their styles and scripts apart."""
    page = html.escape(render_html(explanations))
    longest = max((len(job.get("operators", ())) for job in explanations), default=0)
    return (
        f'<iframe title="Wayang plan" sandbox="allow-scripts" srcdoc="{page}" '
        f'style="width:100%;height:{min(240 + 80 * longest, 760)}px;border:0"></iframe>'
    )


def render_page(start: str, body: str = "", connect: str = "'none'") -> str:
    """A page that runs the script `start` once the drawing is defined. It may fetch only from `connect`."""
    script = "\n".join(['"use strict";', *(_read(name) for name in _SCRIPTS), start])
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; connect-src {connect}"
    )
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Wayang plan</title><style>{_read('drawing.css')}</style></head>"
        f'<body><main id="wayang"></main>{body}<script>{script}</script></body></html>'
    )


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, and a check's failing rows may."""
    return json.loads(json.dumps(value, default=str), parse_constant=str)


def _outline(job: dict[str, Any]) -> list[str]:
    operators = [f"  {op.get('name')} on {op.get('platform')}" for op in job.get("operators", ())]
    return [f"{job.get('job')}: {job.get('status')}", *operators]
