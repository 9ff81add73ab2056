"""HTML from templates. Everything put into one is escaped."""

from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from spanward.times import from_datetime, readable, readable_duration

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("spanward_cloud.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "time": lambda when: readable(when if isinstance(when, int) else from_datetime(when)),
    "minute": lambda when: f"{when:%Y-%m-%d %H:%M} UTC",
    "duration": readable_duration,
    "sentence": lambda text: text[:1].upper() + text[1:],
}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(**values)


@cache
def asset(name: str) -> str:
    """Plotly's script comes from its Python package, so no page needs the internet."""
    folder = files("plotly") / "package_data" if name == "plotly.min.js" else files(__package__) / "static"
    return (folder / name).read_text(encoding="utf-8")


def standalone(template: str, **values: Any) -> str:
    """A page that holds its own styles and scripts."""
    return render(
        template, assets={name: asset(name) for name in ("style.css", "plotly.min.js", "charts.js")}, **values
    )
