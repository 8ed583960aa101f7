"""The files about a whole folder of results: its tables, its settings and the page to check it by."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from .. import __version__
from ..engine.messages import Message, Remedy
from ..io.report import Card, write_report
from ..io.settings import Settings, write_settings
from ..io.tables import Part, join_parts, write_csv
from .items import Item
from .outliers import describe, disputed, mixtures, rank
from .records import Columns, Record
from .results import Results
from .wording import counted

Say = Callable[[str, str], object]
Word = Callable[[str], str]
_Absent = Mapping[str, tuple[str, Any, str]]  # By stem: the name, the columns from the path, and the reason.


def summarise(
    results: Results,
    failures: Mapping[str, tuple[Item, str]],
    settings: Settings | None,
    say: Say,
    word: Word,
) -> tuple[list[Path], Path | None, dict[str, str]]:
    """Write the summaries of every whole result, whichever run made it.

    `failures` has this run's images without a result, by stem, each with the reason. Returns the summaries'
    paths, the page apart, and the stems whose objects were left out, each with the reason.
    """
    with results.locked():
        results.refresh()
        whole = results.whole()
        changed = _outdated(whole)
        current = {stem: record for stem, record in whole.items() if stem not in changed}
        absent = {stem: (whole[stem].name, whole[stem].columns, why) for stem, why in changed.items()}
        absent |= {
            stem: (item.name, dict(item.columns), why)
            for stem, (item, why) in failures.items()
            if stem not in whole
        }
        doubts = {stem: word(why) for stem, why in disputed(current).items()}
        agreed = {stem: record for stem, record in current.items() if stem not in doubts}
        remarks = _remarks(agreed, [whole[stem].name for stem in changed])
        remarks += [("error", f"Error: {current[stem].name}: {why}") for stem, why in doubts.items()]
        writers: dict[str, Callable[[Path], None]] = {}
        if whole:
            errors = doubts | {stem: why for stem, (_, why) in failures.items()}
            tables = _tables(current, absent, errors, doubts)
            writers = {f"{name}.csv": functools.partial(write_csv, columns=tables[name]) for name in tables}
            cards = _cards(results, current, absent, errors)
            title, notes = (
                results.folder.resolve().name,
                [word(line) for level, line in remarks if level != "error"],
            )
            writers["report.html"] = functools.partial(write_report, title=title, cards=cards, notes=notes)
        if settings is not None:
            writers["settings.json"] = functools.partial(write_settings, settings=settings)
        paths = {}
        for name, write in writers.items():
            paths[name], why = results.summarise(name, write)
            if why:
                remarks.append(("warning", f"{name} {why}, so the new one is {paths[name].name}"))
        results.withdraw_summaries([*paths.values(), *results.folder.glob("settings*.json")])
    for level, line in remarks:
        say(level, word(line))
    page = paths.pop("report.html", None)
    return list(paths.values()), page, doubts


def _outdated(records: Mapping[str, Record]) -> dict[str, str]:
    """The results that no longer stand for their input, each with the reason."""
    gone = {stem: record for stem, record in records.items() if not record.is_in_place()}
    names = {(r.inputs["image"], r.series): r.name for stem, r in records.items() if stem not in gone}
    reasons = {}
    for stem, record in records.items():
        if stem in gone and (name := names.get((record.inputs["image"], record.series))):
            reasons[stem] = f"its image is now {name}, which has its own result"
        elif role := record.changed_input():
            reasons[stem] = f"its {role} changed after its result was made"
    return reasons


def _remarks(current: Mapping[str, Record], changed: list[str]) -> list[tuple[str, str]]:
    """What makes the rows of the tables unlike one another, or incomplete."""
    remarks = []
    if changed:
        results = counted(len(changed), "result")
        remarks.append(f"the tables leave out {results} whose input has changed, such as {changed[0]}")
    if gone := [stem for stem, record in current.items() if not record.is_in_place()]:
        remarks.append(
            f"the tables keep {counted(len(gone), 'result')} whose input is gone, such as "
            f"{current[gone[0]].name}: to leave it out, delete {gone[0]}_labels and run again"
        )
    for release, number in Counter(record.release for record in current.values()).items():
        if release != __version__:
            made = f"{counted(number, 'result was', 'results were')} made by napari-fcm {release}"
            again = Remedy("overwrite", "to make every such result again")
            remarks.append(Message(f"{made}, as the tables' column 'release' says", again))
    return [("warning", remark) for remark in remarks] + mixtures(current)


def _tables(
    current: Mapping[str, Record], absent: _Absent, errors: Mapping[str, str], doubts: Collection[str]
) -> dict[str, Columns]:
    """The rows of all results by name of table. Only that of the images has rows for those without one."""
    mixed = any(record.release != __version__ for record in current.values())
    parts: dict[str, list[Part]] = {"measurements": [], "objects": [], "images": []}
    for stem, record in current.items():
        about = {"file": record.name, "result": stem, "method": record.request["method"]}
        about |= {"release": record.release} if mixed else {}
        notes = {"warnings": "; ".join(record.warnings), "error": errors.get(stem, "")}
        for name, table in (record.tables_without_objects() if stem in doubts else record.tables).items():
            parts[name].append(Part(about, record.columns, table, notes if name == "images" else {}))
    for stem, (name, columns, why) in absent.items():
        parts["images"].append(
            Part({"file": name, "result": stem}, columns, {"frame": [None]}, {"error": why})
        )
    return {name: join_parts(rows) for name, rows in parts.items() if rows}


def _cards(
    results: Results,
    current: Mapping[str, Record],
    absent: _Absent,
    failures: Mapping[str, str],
) -> list[Card]:
    cards = [Card(stem, name, error=why) for stem, (name, _, why) in absent.items()]
    for stem, differences in rank(current):
        record, picture = current[stem], functools.partial(results.preview, stem)
        facts, error = describe(record), failures.get(stem, "")
        cards.append(Card(stem, record.name, facts, differences, record.warnings, error, picture))
    return sorted(cards, key=lambda card: not card.error)
