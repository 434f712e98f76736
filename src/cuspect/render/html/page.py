"""One result as one HTML file that needs nothing else."""

import base64
import hashlib
import json
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cuspect import __version__
from cuspect.errors import UsageError
from cuspect.findings import Result
from cuspect.render.html.figures import Page
from cuspect.render.html.payload import Payload
from cuspect.render.wording import printable, tally

_HERE = Path(__file__).parent
# By name, so that a page for binaries does not import what traces need.
_PAGES = {
    "CheckReport": "check_page",
    "SizeReport": "size_page",
    "TraceReport": "trace_report_page",
    "TraceDiff": "trace_diff_page",
}


def to_html(result: Result) -> str:
    """The page for a result of `check_binaries`, `measure_size`, `report_traces` or `diff_traces`.

    It is ASCII, so it is the same file in whichever encoding it is saved.
    """
    name = _PAGES.get(type(result).__name__)
    if name is None:
        raise UsageError(f"a {type(result).__name__} has no HTML page; these do: {', '.join(_PAGES)}")
    page: Page = getattr(import_module(f"{__package__}.{name}"), name)(result)
    payload = Payload()
    body = _render("parts.html", parts=page.parts, payload=payload)
    scripts = [_static("common.js"), _static("listing.js")]
    if payload.has_charts:
        scripts += [_plotly(), *map(_static, ("chart.js", "tree.js", "tiles.js", "bars.js"))]
    return _render(
        "page.html",
        page=page,
        version=__version__,
        problems=tally(result.findings),
        body=body,
        data=payload.to_json(),
        style=_static("colours.css") + _static("page.css"),
        scripts=scripts,
        hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
    )


def _render(template: str, **values: object) -> str:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(printable=printable, kind=lambda part: type(part).__name__)
    return environment.get_template(template).render(values).encode("ascii", "xmlcharrefreplace").decode()


def _static(name: str) -> str:
    return (_HERE / "static" / name).read_text("ascii")


def _plotly() -> str:
    """The library's JavaScript, found without importing its Python."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise UsageError("this page needs the plotly package; install it with: pip install plotly")
    source = (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")
    return re.sub(r"[^\x00-\x7f]+", lambda match: json.dumps(match[0])[1:-1], source)
