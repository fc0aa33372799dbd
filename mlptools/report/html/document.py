"""Fill a template as one offline file, which holds its style sheet, its script and the chart library."""

import base64
import gzip
import hashlib
import importlib.util
from pathlib import Path
from typing import Any

import msgspec

from mlptools.errors import MlptoolsError, how_to_install, import_extra
from mlptools.text import printable

_HERE = Path(__file__).parent
_SCRIPTS = (
    "tables.js",
    "charts.js",
    "evaluations.js",
    "query.js",
    "filters.js",
    "place.js",
    "address.js",
)  # joined into one, in this order


def render_document(template: str, **values: Any) -> str:
    """Return the page that a template makes of the values. The template extends base.html.jinja."""
    jinja2 = import_extra("jinja2", "report")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["builtins"] = msgspec.to_builtins
    environment.filters["printable"] = printable
    library = _chart_library()
    script = "".join((_HERE / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    page: str = environment.get_template(template).render(
        style=(_HERE / "style.css").read_text(encoding="utf-8"),
        script=script,
        packed_library=base64.b64encode(gzip.compress(library, compresslevel=6, mtime=0)).decode(),
        script_hashes=[base64.b64encode(hashlib.sha256(each).digest()).decode() for each in (library, script.encode())],
        **values,
    )
    return page


def _chart_library() -> bytes:
    """Return plotly.js, from the package that ships it. None of that package's Python is imported."""
    package = importlib.util.find_spec("plotly")
    if package is None or package.origin is None:
        raise MlptoolsError(how_to_install("report") or "the folder named plotly is not the plotly package")
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_bytes()
