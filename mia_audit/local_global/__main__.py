"""Release a histogram by secure aggregation between MPyC processes on this machine."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._text import encodable, printable
from mia_audit.errors import InputError, MiaAuditError
from mia_audit.local_global._processes import run_aggregators
from mia_audit.mechanisms import SecureHistogram
from mia_audit.mechanisms._counting._randomized_response import LN_3


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m mia_audit.local_global", description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--records", metavar="FILE", help="one user's category on each line")
    source.add_argument("--users", type=int, default=10_000, help="made-up users (default 10000)")
    parser.add_argument("--categories", nargs="+", metavar="NAME", help="needed with --records")
    parser.add_argument("--epsilon", type=float, default=LN_3, help="default ln 3")
    parser.add_argument("--aggregators", type=int, default=3, help="default 3")
    parser.add_argument("--corrupt", type=int, default=1, help="default 1")
    parser.add_argument("--timeout", type=float, default=60.0, help="in seconds (default 60)")
    return parser


def _categories_held(options: argparse.Namespace, categories: Sequence[str]) -> list[str]:
    if options.records is None:
        law = np.exp(-np.arange(len(categories)) / 2)
        users = _checks.count("--users", options.users)
        return np.random.default_rng().choice(categories, users, p=law / law.sum()).tolist()
    if options.categories is None:
        raise InputError("--records needs --categories: bins read from the data would leak it.")
    try:
        return Path(options.records).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {options.records}: {error}") from None


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    categories = options.categories or list("abcdefghijklmnopqrst")
    try:
        histogram = SecureHistogram(
            categories, options.epsilon, options.aggregators, options.corrupt
        )
        records = _categories_held(options, categories)
        release = run_aggregators(histogram, records, timeout=options.timeout)
    except MiaAuditError as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        return 2
    heading = (
        f"{len(records):,} users, {histogram.aggregators} aggregator processes, {histogram.claim} "
        f"against any {histogram.corrupt} of them"
    )
    table = histogram.detect(release)[["estimate", "detected"]].astype({"estimate": int})
    error_line = f"Error per bin: {histogram.std_error:.2f} predicted"
    if options.records is None:  # Real users' true counts are never shown.
        table.insert(0, "true", histogram._categories.counts(records))
        error_line += f", {np.sqrt(np.mean((release - table['true']) ** 2)):.2f} measured"
    lines = heading, table.reset_index().to_string(index=False), error_line
    print(encodable("\n".join(lines), sys.stdout.encoding))
    return 0


if __name__ == "__main__":
    sys.exit(main())
