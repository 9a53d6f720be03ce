"""HTML from templates. Every value is escaped, so that users' text stays text."""

import base64
import re
from typing import Any

import jinja2

from inverse_design.report.wording import figures, printable


def data_address(content: bytes, kind: str) -> str:
    """An address that holds the image itself."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("inverse_design.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters |= {"figures": figures, "as": format, "address": data_address}


def render(template: str, *shared: dict[str, Any], **values: Any) -> str:
    page = _TEMPLATES.get_template(template).render(*shared, **values)
    page = re.sub(r"\n +\n(?: *\n)*", "\n", page.strip())
    return printable(page).replace(" ± ", "\u00a0±\u00a0")
