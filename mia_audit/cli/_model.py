"""`mia-audit model`."""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from mia_audit.cli import _options as options
from mia_audit.cli import _output as output
from mia_audit.cli._options import flag
from mia_audit.cli._reading import announce, reading_from
from mia_audit.cli._user_code import load_callable
from mia_audit.errors import AuditWarning, InputError, MechanismError


@options.with_groups
def model(
    table: options.TablePath,
    *,
    target: Annotated[str, flag("COLUMN", "The column that the model predicts.")],
    estimator: Annotated[
        str,
        flag("FILE.py:NAME", "An estimator, a function that returns one, or a function fit(X, y)."),
    ],
    references: Annotated[int, typer.Option(help="Models that the adversary learns from.")] = 16,
    targets: Annotated[int, typer.Option(help="Models that are attacked.")] = 16,
    groups: Annotated[
        options.Text,
        typer.Option("--groups", "--user", metavar="COLUMN", help="Says whose each row is."),
    ] = None,
    top: Annotated[int | None, flag("K", "Rows to give in JSON or CSV; by default all.")] = None,
    csv: Annotated[Path | None, flag("FILE", "Write the ranking as CSV.")] = None,
    confidence: options.Confidence = 0.95,
    running: options.Running,
    save: options.Save = None,
    out: options.Output,
    ids: options.Ids = None,
    flags: options.ReaderFlags,
) -> None:
    """Measure which rows of a table a trained model gives away.

    Rows are named by their labels; their cells are never shown.
    """
    inputs = [table, Path(estimator.rpartition(":")[0])]
    with output.working(csv, save, out.report, inputs=inputs):
        from mia_audit._core import _checks
        from mia_audit._leakage._ranking_report import labelled
        from mia_audit._tables._export import check_csv_name, write_csv
        from mia_audit.cli._json import plain_form
        from mia_audit.models import exposure
        from mia_audit.models._estimators import FitFailed

        check_csv_name(csv)
        top = None if top is None else _checks.count("--top", top)
        X, y, owners, decisions = _read(table, target, groups, ids, flags)
        learner = _load_estimator(estimator)
    announce(decisions, out.as_json)
    with output.working(scheduler=running.scheduler):
        # The result prints these warnings as its notes.
        warnings.filterwarnings("ignore", category=AuditWarning, module=__name__)
        try:
            result = exposure(
                learner,
                X,
                y,
                references=references,
                targets=targets,
                groups=owners,
                confidence=confidence,
                **running.keywords(),
            )
        except FitFailed as error:
            raise MechanismError(
                f"{error.brief} Its own message may quote cells, so it is not shown; "
                "mia_audit.models.exposure gives it in Python."
            ) from None
        rows = labelled(result.records.iloc[:top])
        fields = plain_form(result) | {"records": rows, "attacks": result.attacks.reset_index()}
        fields |= {"power_1pct": result.power(0.01), "power_0.1pct": result.power(0.001)}
    given = flags.given() | {"target": target, "estimator": estimator, "groups": groups, "id": ids}
    ranking = csv, lambda path: write_csv(rows, path)
    output.finish(result, out, save, ranking, decisions=decisions, flags=given, as_json=fields)


def _read(
    path: Path, target: str, groups: str | None, ids: list[str] | None, flags: options.ReaderFlags
) -> tuple[Any, Any, Any, list[str]]:
    """The features under their row labels, the target, the groups, and the decisions."""
    from mia_audit._tables.encode._labels import id_columns, row_labels
    from mia_audit._tables.encode._words import column_name, counted, find_column
    from mia_audit._tables.read._reader import read_table

    named = [] if ids == ["none"] else list(dict.fromkeys(ids or ()))
    table = read_table(path, reading_from(flags), labels=[*named, *filter(None, [groups])])
    frame, names = table.frame, list(table.frame.columns)
    predicted = find_column(names, target, "--target")
    owner = None if groups is None else find_column(names, groups, "--groups")
    if (gaps := frame[predicted].isna().to_numpy()).any():
        raise InputError(
            f"The target {column_name(predicted)} is missing in {counted(gaps.sum(), 'row')}, "
            f"first at {table.place(int(gaps.argmax()))}. Remove those rows or fill them in."
        )
    rest = frame.drop(columns=predicted)
    labelling = [find_column(names, name, "--id") for name in named] if ids else id_columns(rest)
    if predicted in (*labelling, owner):
        raise InputError("The column of --target cannot also be given to --id or --groups.")
    labels, said = row_labels(rest, labelling, bool(ids))
    if owner is not None:  # Rows are no longer treated on their own, even if their labels repeat.
        said = [decision for decision in said if "on its own" not in decision]
        said.append(f"Rows that share {column_name(owner)} go into a model together (--groups).")
    elif labels.has_duplicates:
        said.append("To keep a person's rows together, pass --groups.")
    used, merged = _with_usual_spellings(frame.loc[:, ~frame.columns.isin([*labelling, owner])])
    X, y = used.drop(columns=predicted).set_axis(labels), used[predicted].set_axis(labels)
    if not X.shape[1]:
        raise InputError("The table has no column left to predict from.")
    said.append(f"Predicting {column_name(predicted)} from {counted(X.shape[1], 'column')}.")
    owners = None if owner is None else frame[owner]
    return X, y, owners, [*table.decisions, *merged, *said]


def _with_usual_spellings(frame: Any) -> tuple[Any, list[str]]:
    """Each word in its commonest spelling, lest a slip of typing make a class of one row."""
    from mia_audit._tables.encode._features import MERGED_WORDS, folded
    from mia_audit._tables.encode._words import listing, tidy

    frame, merged = frame.copy(deep=False), []
    for name, column in frame.items():
        if column.dtype.kind != "O" or column.dtype == "category":
            continue
        usual: dict[str, str] = {}
        words = (word for word in column.value_counts().index if isinstance(word, str))
        respelled = {word: usual.setdefault(folded(tidy(word)), word) for word in words}
        if len(usual) < len(respelled):
            frame[name] = column.map(respelled).fillna(column)
            merged.append(name)
    return frame, [f"{MERGED_WORDS}: {listing(merged)}."] if merged else []


def _load_estimator(reference: str) -> Any:
    from mia_audit._core._protocols import signature_of

    found = load_callable(reference, or_with="fit")
    if not callable(found):
        return found
    try:
        signature_of(found).bind()
    except TypeError:  # It needs arguments, so it is fit(X, y).
        return found
    return found()
