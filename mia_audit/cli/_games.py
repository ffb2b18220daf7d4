"""The flags that give a game, which `audit` and `trace` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mia_audit.cli._options import ReaderFlags, flag
from mia_audit.cli._reading import reading_from
from mia_audit.errors import InputError


@dataclass(frozen=True)
class GameFlags:
    pair: Annotated[
        tuple[str, str] | None, flag("A B", "Neighbouring datasets: two files, or two JSON values.")
    ] = None
    data: Annotated[Path | None, flag("TABLE", "Search neighbours of this table.")] = None
    bounds: Annotated[
        tuple[float, float] | None,
        flag("LOW HIGH", "With --data: the range that the mechanism assumes."),
    ] = None
    search: Annotated[
        bool, Option("--search", help="With --data: vary the people, keys and other records too.")
    ] = False
    user: Annotated[
        str | None, flag("COLUMN", "Whose each row is; neighbours then differ in one person.")
    ] = None
    column_bounds: Annotated[
        list[str] | None,
        flag("COLUMN=LOW:HIGH", "With --search: one column's range, or =key. May be repeated."),
    ] = None
    inside: Annotated[
        bool, Option("--inside", help="With --data: try only records within the bounds.")
    ] = False
    relation: Annotated[str | None, Option(help="replace, add-remove or custom.")] = None
    dataframe: Annotated[
        bool, Option("--dataframe", help="Pass tables as DataFrames even when all numeric.")
    ] = False

    @property
    def files(self) -> list[Any]:
        return [*(self.pair or ()), self.data]

    def read(self, flags: ReaderFlags) -> tuple[list[Any], list[str]]:
        """The two datasets or the one table, and the reader's decisions."""
        from mia_audit.cli._datasets import base_table, pair_of

        as_frame = self.dataframe or self.user is not None or bool(self.column_bounds)
        for_a_table = self.bounds or self.search or self.column_bounds or self.inside
        if self.pair is not None and self.data is None and not for_a_table:
            return pair_of(self.pair, reading_from(flags), as_frame)
        if self.pair is not None or self.data is None or self.relation is None:
            raise InputError(
                "Give either --data TABLE --search --relation R, with --bounds LOW HIGH for its "
                "numbers, or --pair A B."
            )
        if not self.search and (self.user is not None or self.column_bounds):
            raise InputError("With --data, --user and --column-bounds need --search.")
        base, decisions = base_table(self.data, reading_from(flags), as_frame)
        return [base], decisions

    def game(self, datasets: list[Any]) -> Any:
        from mia_audit import Pair, neighbours
        from mia_audit.cli._datasets import bounds_by_column

        if self.pair is not None or self.relation is None:
            return Pair(*datasets, relation=self.relation, user=self.user)
        (base,) = datasets
        if not self.search:
            pairs = neighbours.of_records(base, bounds=self.bounds, relation=self.relation)
            return [pair for pair in pairs if pair.in_range or not self.inside]
        bounds = bounds_by_column(base, self.bounds, self.column_bounds or [], self.user)
        return neighbours.search(
            base, relation=self.relation, bounds=bounds, user=self.user, outside=not self.inside
        )
