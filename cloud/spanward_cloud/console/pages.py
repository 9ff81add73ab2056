"""HTML from templates. Everything put into one is escaped."""

from importlib.resources import files
from typing import Any

import jinja2

from spanward.times import readable, readable_duration

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("spanward_cloud.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"time": readable, "duration": readable_duration}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(**values)


def asset(name: str) -> str:
    """Plotly's script comes from its Python package, so no page needs the internet."""
    folder = files("plotly") / "package_data" if name == "plotly.min.js" else files(__package__) / "static"
    return (folder / name).read_text(encoding="utf-8")


def standalone(template: str, **values: Any) -> str:
    """A page that holds its own styles and scripts."""
    return render(
        template, assets={name: asset(name) for name in ("style.css", "plotly.min.js", "charts.js")}, **values
    )
