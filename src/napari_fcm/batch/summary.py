"""The files about a whole folder of results: its tables, its settings and the page to check it by."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from .. import __version__
from ..engine.messages import Message, Remedy, counted
from ..io.report import Card, write_report
from ..io.settings import Settings, write_settings
from ..io.tables import Part, join_parts, write_csv
from .derivatives import describe_dataset
from .errors import explain
from .log import Say
from .outliers import describe, mixtures, rank
from .polarity import decide_polarity
from .positives import find_cut
from .records import Columns, Record
from .results import Results
from .trends import charts

_OUTVOTED = (
    "clearer images take another class for their objects, so these are left out of the tables: "
    "run the batch on this image again"
)


def summarise(
    results: Results,
    failures: Mapping[str, Record],
    settings: Settings | None,
    say: Say,
    worded: Callable[[str], str],
) -> tuple[list[Path], Path | None, dict[str, str]]:
    """Write the summaries of every result and every failure, whichever run they are from.

    `failures` has the records of this run's images without a result. Returns the summaries' paths, the page
    apart, and the stems whose objects were left out, each with the reason.
    """
    with results.locked():
        results.refresh()
        current, absent = current_results(results, failures)
        polarity = decide_polarity(current)
        doubts = dict.fromkeys(polarity.outvoted, _OUTVOTED) | polarity.disputed
        doubts = {stem: worded(why) for stem, why in doubts.items()}
        agreed = {stem: record for stem, record in current.items() if stem not in doubts}
        remarks = _remarks(agreed, [record.name for record in absent.values() if record.outputs])
        refusal, answer = None, ""
        if settings is not None and settings.positive:
            try:
                marked, settings, answer, said = _with_positives(agreed, settings)
                current, remarks = current | marked, remarks + said
            except ValueError as error:
                refusal = error
        notes = [worded(line) for _, line in remarks] + ([worded(explain(refusal))] if refusal else [])
        remarks += [("error", f"Error: {current[stem].name}: {why}") for stem, why in doubts.items()]
        writers: dict[str, Callable[[Path], None]] = {
            f"{name}.csv": functools.partial(write_csv, columns=columns)
            for name, columns in _tables(current, absent, doubts).items()
        }
        cards, title = _cards(results, current, absent, doubts), results.folder.resolve().name
        plots = charts({stem: current[stem] for stem in agreed})
        writers["report.html"] = lambda path: write_report(path, title, cards, notes, plots, answer)
        if settings is not None:
            writers["settings.json"] = functools.partial(write_settings, settings=settings)
        paths = {}
        for name, write in writers.items():
            paths[name], why = results.ledger.write(name, write)
            if why:
                remarks.append(("warning", f"{name} {why}, so the new one is {paths[name].name}"))
        results.withdraw_summaries([*paths.values(), *results.folder.glob("settings*.json")])
        if any(record.has_bids_names for record in current.values()):
            describe_dataset(results.folder, results.ledger)
    for level, line in remarks:
        say(level, line)
    if answer:
        say("info", answer)
    if refusal:  # Only now, since the other columns are of use, and show what to choose.
        raise refusal
    page = paths.pop("report.html")
    return list(paths.values()), page, doubts


def current_results(
    results: Results, failures: Mapping[str, Record] = {}
) -> tuple[dict[str, Record], dict[str, Record]]:
    """The records of the results that stand, and of the images without one, each with its `error`."""
    whole = results.whole()
    failed = {
        stem: record
        for stem, record in results.records.items()
        if record.error and (stem in whole or record.is_in_place())
    } | dict(failures)
    gone = {stem for stem, record in whole.items() if not record.is_in_place()}
    names = {_content(record): record.name for stem, record in whole.items() if stem not in gone}
    for stem, record in whole.items():
        if stem in gone and (name := names.get(_content(record))):
            failed[stem] = replace(record, error=f"its image is now {name}, which has its own result")
        elif stem not in failed and (role := record.changed_input()):
            failed[stem] = replace(record, error=f"its {role} changed after its result was made")
    return {stem: record for stem, record in whole.items() if stem not in failed}, dict(
        sorted(failed.items())
    )


def _with_positives(
    records: Mapping[str, Record], settings: Settings
) -> tuple[dict[str, Record], Settings, str, list[tuple[str, str]]]:
    """The records with the columns about positives, the settings with the cut, its result, and remarks."""
    tables = [record.tables.get("objects", {}) for record in records.values()]
    if not any(tables):
        return {}, settings, "", []
    cut = find_cut(settings.positive or {}, tables)
    marked = {stem: replace(record, tables=cut.applied(record.tables)) for stem, record in records.items()}
    remarks = []
    if lacking := [stem for stem, table in zip(records, tables, strict=True) if cut.column not in table]:
        images = counted(len(lacking), "image")
        remarks.append(
            ("warning", f"there is no {cut.column} for {images}, such as {records[lacking[0]].name}")
        )
    return marked, replace(settings, positive=cut.setting), cut.in_words(tables), remarks


def _content(record: Record) -> tuple[str, str]:
    return (record.inputs["image"] or "").rpartition("+")[2], record.series


def _remarks(current: Mapping[str, Record], left_out: list[str]) -> list[tuple[str, str]]:
    """What makes the rows of the tables unlike one another, or incomplete."""
    remarks = []
    if left_out:
        results = counted(len(left_out), "result")
        remarks.append(f"the tables leave out {results} of earlier runs, such as {left_out[0]}")
    if gone := [stem for stem, record in current.items() if not record.is_in_place()]:
        remarks.append(
            f"the tables keep {counted(len(gone), 'result')} whose input is gone, such as "
            f"{current[gone[0]].name}: to leave it out, "
            f"delete {current[gone[0]].names['labels']} and run again"
        )
    for release, number in Counter(record.release for record in current.values()).items():
        if release != __version__:
            made = f"{counted(number, 'result was', 'results were')} made by napari-fcm {release}"
            again = Remedy("overwrite", "to make every such result again")
            remarks.append(Message(f"{made}, as the tables' column 'release' says", again))
    return [("warning", remark) for remark in remarks] + mixtures(current)


def _tables(
    current: Mapping[str, Record], absent: Mapping[str, Record], doubts: Mapping[str, str]
) -> dict[str, Columns]:
    """The rows of all results by name of table. Only that of the images has rows for those without one."""
    mixed = any(record.release != __version__ for record in current.values())
    parts: dict[str, list[Part]] = {"measurements": [], "objects": [], "images": []}
    for stem, record in current.items():
        about = {"file": record.name, "result": stem, "method": record.request["method"]}
        about |= {"release": record.release} if mixed else {}
        notes = {"warnings": "; ".join(record.warnings), "error": doubts.get(stem, "")}
        for name, table in (record.tables_without_objects() if stem in doubts else record.tables).items():
            parts[name].append(Part(about, record.columns, table, notes if name == "images" else {}))
    for stem, record in absent.items():
        about, notes = {"file": record.name, "result": stem}, {"warnings": "", "error": record.error}
        parts["images"].append(Part(about, record.columns, {"frame": [None]}, notes))
    return {name: join_parts(rows) for name, rows in parts.items() if rows}


def _cards(
    results: Results, current: Mapping[str, Record], absent: Mapping[str, Record], doubts: Mapping[str, str]
) -> list[Card]:
    cards = [Card(stem, record.name, error=record.error) for stem, record in absent.items()]
    for stem, differences in rank(current):
        record, picture = current[stem], functools.partial(results.preview, stem)
        facts, error = describe(record), doubts.get(stem, "")
        cards.append(Card(stem, record.name, facts, differences, record.warnings, error, picture))
    return sorted(cards, key=lambda card: not card.error)
