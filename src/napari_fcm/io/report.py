"""One self-contained HTML page, to check a batch by eye. It has no script, and fetches nothing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files

from .atomic import PathLike, atomic
from .preview import Thumbnail

MOST_PICTURES = 1000  # Some 60 MB, which a browser still opens in seconds.

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class Card:
    """One image on the page.

    Attributes
    ----------
    facts : mapping
        What was found.
    differences : sequence of str
        How it stands out from the others.
    preview : callable, optional
        Gives the text that `draw_preview` made, when it is needed.
    """

    title: str
    file: str
    facts: Mapping[str, str] = field(default_factory=dict)
    differences: Sequence[str] = ()
    warnings: Sequence[str] = ()
    error: str = ""
    preview: Callable[[], str] | None = None


def write_report(path: PathLike, title: str, cards: Sequence[Card], notes: Sequence[str] = ()) -> None:
    """Write the page, whole or not at all, with the cards in the order given."""
    counts = {
        "error": (sum(bool(card.error) for card in cards), "failed"),
        "unusual": (sum(bool(card.differences) for card in cards), "unusual"),
        "warning": (sum(bool(card.warnings) for card in cards), "with warnings"),
    }
    tally = "".join(f' <span class="{kind}">{n} {words}</span>' for kind, (n, words) in counts.items() if n)
    if len(cards) > MOST_PICTURES:
        notes = [*notes, f"Only the first {MOST_PICTURES} images have a picture."]
    style = files(__package__).joinpath("report.css").read_text("utf-8")
    with atomic(path) as draft, draft.open("w", encoding="utf-8", errors="replace") as page:
        page.write(
            f'<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{escape(title)}: napari-fcm</title>\n<style>\n{style}</style>\n"
            f"<header><h1>{escape(title)}</h1><p>{len(cards)} image{'s' * (len(cards) != 1)}{tally}</p>"
            '<label><input type="checkbox" id="outlines" checked accesskey="o"> Outlines</label>'
            '<label><input type="checkbox" id="large"> Large pictures</label></header>\n'
            '<p class="hint">Those that differ most from the rest come first. '
            "Click a picture to enlarge it, and hold the button down to see it without outlines.</p>\n"
            f"{_lines('warning', notes)}<main>\n"
        )
        for number, card in enumerate(cards):
            page.write(_article(card, number < MOST_PICTURES))
        page.write("</main>\n</html>\n")


def _lines(kind: str, lines: Sequence[str]) -> str:
    return "".join(f'<p class="{kind}">{escape(line)}</p>' for line in lines)


def _article(card: Card, with_picture: bool) -> str:
    preview = Thumbnail.parse(card.preview()) if card.preview and with_picture else None
    picture, colours = "", {}
    if preview:
        colours = preview.colours
        picture = (
            f'<figure tabindex="0"><img loading="lazy" alt="{escape(card.title)}" '
            f'src="data:image/jpeg;base64,{escape(preview.picture)}">'
            f'<img loading="lazy" alt="" class="outlines" '
            f'src="data:image/png;base64,{escape(preview.outlines)}">'
            f"<figcaption>{escape(preview.caption)}</figcaption></figure>"
        )
    facts = "".join(
        f"<div><dt>{_swatch(colours.get(name))}{escape(name)}</dt><dd>{escape(value)}</dd></div>"
        for name, value in card.facts.items()
    )
    kind = "error" if card.error else "unusual" if card.differences else "warning" if card.warnings else ""
    return (
        f'<article data-kind="{kind}">{picture}<h2>{escape(card.title)}</h2>'
        f"{_lines('path', [card.file])}<dl>{facts}</dl>"
        f"{_lines('error', [card.error] if card.error else [])}"
        f"{_lines('unusual', card.differences)}{_lines('warning', card.warnings)}</article>\n"
    )


def _swatch(colour: str | None) -> str:
    return f'<i style="background:{escape(colour)}"></i>' if colour else ""
