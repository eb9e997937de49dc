"""Put a measured table into the docs, between the markers that name it."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
IMAGES = DOCS / "images"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(name, markdown):
    """Print `markdown`, and write it between `<!-- figures: NAME -->` and `<!-- end -->` wherever those stand."""
    print(f"\n{name}\n{markdown}\n", flush=True)
    slot = re.compile(rf"(<!-- figures: {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    pages = [page for page in (DOCS.parent / "README.md", *DOCS.rglob("*.md")) if slot.search(page.read_text())]
    if not pages:
        raise LookupError(f"no page has a place for the figures {name!r}")
    for page in pages:
        page.write_text(slot.sub(lambda found: f"{found[1]}{markdown}\n{found[2]}", page.read_text()))


def gap(difference):
    """In bold where we lose."""
    return f"**{difference:+.2f}**" if difference > 0 else f"{difference:+.2f}"
