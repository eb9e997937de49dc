"""The templates of the pages, and the policy that lets a page use nothing but its own style sheet and script."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from tlstream.report import phrases

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("tlstream.report"),
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    score=phrases.show,
    percent=phrases.percent,
    count=phrases.count,
    number=lambda value: "–" if value is None else f"{value:,.0f}",
    figure=lambda value: "–" if value is None else f"{value:.2g}",
    time=lambda at: datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC"),
)


def fill(template: str, script: str | None = None, **values: Any) -> str:
    """A whole page, with the style sheet and any `script` inside it."""
    own = {"css": _asset("page.css"), "script": script and _asset(script), "policy": policy(script)}
    return _TEMPLATES.get_template(template).render(own | values)


def fragment(template: str, **values: Any) -> Markup:
    return Markup(_TEMPLATES.get_template(template).render(values))


@cache
def policy(script: str | None = None) -> str:
    """The content security policy. A page with a script may also call the server that it came from."""
    rules = f"default-src 'none'; style-src {_digest('page.css')}; img-src data:; base-uri 'none'; form-action 'none'"
    return f"{rules}; script-src {_digest(script)}; connect-src 'self'" if script else rules


@cache
def _asset(name: str) -> str:
    return _TEMPLATES.get_template(name).render()


def _digest(name: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()}'"
