"""One self-contained HTML page, to check a batch by eye. It has no script, and fetches nothing."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files

from .atomic import PathLike, atomic
from .charts import Chart, draw_chart
from .paths import natural
from .preview import VIEWS, Thumbnail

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


def anchor(title: str) -> str:
    """What a link to the card of this title points at."""
    return "image-" + title.encode(errors="surrogatepass").hex()


def write_report(
    path: PathLike,
    title: str,
    cards: Sequence[Card],
    notes: Sequence[str] = (),
    charts: Mapping[str, Sequence[Chart]] = {},
    answer: str = "",
) -> None:
    """Write the page, whole or not at all, with the cards in the order given.

    `charts` are by what they plot the figures against, of which the reader chooses one.
    """
    counts = {
        "error": (sum(bool(card.error) for card in cards), "failed"),
        "unusual": (sum(bool(card.differences) for card in cards), "unusual"),
        "warning": (sum(bool(card.warnings) for card in cards), "with warnings"),
    }
    tally = "".join(f' <span class="{kind}">{n} {words}</span>' for kind, (n, words) in counts.items() if n)
    previews = _previews(cards)
    if len(previews) < len(cards):
        notes = [*notes, f"Only the {len(previews)} most unusual images have a picture."]
    views = {name for preview in previews if preview for name in preview.others}
    show = _choice("Show", "view", ["objects", *(name for name in VIEWS if name in views)]) if views else ""
    by_name = {
        card.title: k for k, card in enumerate(sorted(cards, key=lambda card: natural(card.title.casefold())))
    }
    style = files(__package__).joinpath("report.css").read_text("utf-8")
    with atomic(path) as draft, draft.open("w", encoding="utf-8", errors="replace") as page:
        page.write(
            f'<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{escape(title)}: napari-fcm</title>\n<style>\n{style}</style>\n"
            f"<header><h1>{escape(title)}</h1><p>{len(cards)} image{'s' * (len(cards) != 1)}{tally}</p>"
            f"{_choice('Sort by', 'order', ['unusual', 'name'])}{show}"
            '<label><input type="checkbox" id="outlines" checked accesskey="o"> Outlines</label>'
            '<label><input type="checkbox" id="large"> Large pictures</label></header>\n'
            f"{_lines('answer', [answer] if answer else [])}{_lines('warning', notes)}{_plots(charts)}"
            '<p class="hint">Click a picture to enlarge it, and hold the button down to see it without '
            "outlines.</p>\n<main>\n"
        )
        for card, preview in itertools.zip_longest(cards, previews):
            page.write(_article(card, preview, by_name[card.title]))
        page.write("</main>\n</html>\n")


def _previews(cards: Sequence[Card]) -> list[Thumbnail | None]:
    """Those of the first cards, as long as the page has room for them."""
    previews, pictures = [], 0
    for card in cards:
        previews.append(preview := Thumbnail.parse(card.preview()) if card.preview else None)
        pictures += 1 + len(preview.others) if preview else 0
        if pictures >= MOST_PICTURES:
            break
    return previews


def _choice(title: str, group: str, names: Sequence[str]) -> str:
    """Radio buttons, which the style sheet acts on."""
    buttons = (
        f'<label><input type="radio" name="{group}" id="{group}-{name}"{" checked" * (name == names[0])}>'
        f"{name}</label>"
        for name in names
    )
    return f"<div>{title} {' '.join(buttons)}</div>"


def _plots(charts: Mapping[str, Sequence[Chart]]) -> str:
    tabs = "".join(
        f'<input type="radio" name="plot" id="plot-{k}"{" checked" * (k == 0)}>'
        f'<label for="plot-{k}">{escape(name)}</label><div>{"".join(map(draw_chart, own))}</div>'
        for k, (name, own) in enumerate(charts.items())
    )
    hint = '<span class="hint">Click a point to go to its image. A bar is the median of a group.</span>'
    return f"<section>Plot by {tabs}{hint}</section>\n" if tabs else ""


def _lines(kind: str, lines: Sequence[str]) -> str:
    return "".join(f'<p class="{kind}">{escape(line)}</p>' for line in lines)


def _article(card: Card, preview: Thumbnail | None, place_by_name: int) -> str:
    pictures, colours = "", preview.colours if preview else {}
    if preview:
        views = {"objects": preview[:3], **preview.others}
        pictures = "".join(_figure(card.title, name, *view) for name, view in views.items())
    facts = "".join(
        f"<div><dt>{_swatch(colours.get(name))}{escape(name)}</dt><dd>{escape(value)}</dd></div>"
        for name, value in card.facts.items()
    )
    kind = "error" if card.error else "unusual" if card.differences else "warning" if card.warnings else ""
    return (
        f'<article id="{anchor(card.title)}" data-kind="{kind}" style="--name:{place_by_name}">'
        f"{pictures}<h2>{escape(card.title)}</h2>{_lines('path', [card.file])}<dl>{facts}</dl>"
        f"{_lines('error', [card.error] if card.error else [])}"
        f"{_lines('unusual', card.differences)}{_lines('warning', card.warnings)}</article>\n"
    )


def _figure(title: str, view: str, picture: str, outlines: str, caption: str) -> str:
    return (
        f'<figure class="{escape(view)}" tabindex="0"><img loading="lazy" alt="{escape(title)}" '
        f'src="data:image/jpeg;base64,{escape(picture)}">'
        f'<img loading="lazy" alt="" class="outlines" src="data:image/png;base64,{escape(outlines)}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )


def _swatch(colour: str | None) -> str:
    return f'<i style="background:{escape(colour)}"></i>' if colour else ""
