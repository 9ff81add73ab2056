"""HTML from templates. Everything put into one is escaped."""

from functools import cache
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import jinja2
from markupsafe import Markup

from spanward.files import replacing
from spanward.indicators import INDICATORS
from spanward.names import by_length
from spanward.reports.zones import text_in_zone
from spanward.times import from_datetime, readable, readable_duration, to_datetime

ASSETS = "style.css", "plotly.min.js", "charts.js"


class Pages:
    """The shared templates, and those of any further packages, which may extend them."""

    def __init__(self, *packages: str) -> None:
        self._templates = jinja2.Environment(
            loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (*packages, "spanward.reports")]),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.globals["indicators"] = INDICATORS
        self._templates.filters |= {
            "time": lambda when: readable(when if isinstance(when, int) else from_datetime(when)),
            "minute": lambda when: f"{to_datetime(when) if isinstance(when, int) else when:%Y-%m-%d %H:%M} UTC",
            "local": lambda when, zone: (
                f"{when.astimezone(ZoneInfo(zone)):%Y-%m-%dT%H:%M}"
            ),  # As a form's field takes it.
            "by_length": lambda names: sorted(names, key=by_length),
            "runs": lambda values: [(value, len([*same])) for value, same in groupby(values)],
            "duration": readable_duration,
            "sentence": lambda text: text[:1].upper() + text[1:],
            "in_zone": lambda page, zone: Markup(text_in_zone(page, zone)),  # It takes a block that is rendered.
        }

    def render(self, template: str, **values: Any) -> str:
        return self._templates.get_template(template).render(**values)

    def standalone(self, template: str, **values: Any) -> bytes:
        """A page that holds its own styles and scripts."""
        return self.render(template, assets={name: asset(name) for name in ASSETS}, **values).encode()

    def write(self, path: Path, template: str, **values: Any) -> None:
        with replacing(path) as file:
            file.write(self.standalone(template, **values))


@cache
def asset(name: str) -> str:
    """The text of one of `ASSETS`. Plotly's script comes from its Python package, so no page needs the internet."""
    folder = files("plotly") / "package_data" if name == "plotly.min.js" else files(__package__) / "static"
    return (folder / name).read_text(encoding="utf-8")
