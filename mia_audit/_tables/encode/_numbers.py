"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from typing import NamedTuple

_CURRENCY = "$€£¥₹₩₽₺₪"
_GROUPS = "'’ "
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<before>[{_CURRENCY}]) ?)?(?P<inner>-?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?\.?)(?P<exponent>[eE][-+]?[0-9]+)?(?P<after>-?)"
    rf"(?: ?(?P<unit>[%{_CURRENCY}])|(?: |(?=(?:[kmc][gml]|lbs?)$))(?P<word>[^\W\d_]{{1,3}}))?"
)
_QUOTED = re.compile(r"""'([^']+)'?|=?"([^"]+)\"""")  # As spreadsheets keep a number as text.
_INFINITY = re.compile(r"[-+]?(inf|infinity|∞)", re.IGNORECASE)
_SHAPES = {
    mark: re.compile(
        # The second kind of group is the Indian one, 12,34,567.
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}([{other}{_GROUPS}])(?:[0-9]{{3}}\1)*[0-9]{{3}}"
        + (r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else "")
        + rf")(?:[{mark}][0-9]*)?"
    )
    for mark, other in (".,", ",.")
}
_TO_PLAIN = {
    ".": str.maketrans("", "", "," + _GROUPS),
    ",": str.maketrans(",", ".", "." + _GROUPS),
}


class Number(NamedTuple):
    """A cell's value under a decimal point and under a decimal comma; None where it has none."""

    point: float | None
    comma: float | None
    unit: str = ""


def read_number(cell: str) -> Number | None:
    if not cell.isascii():
        # Superscripts and fractions would fold into digits of another value.
        if any(unicodedata.category(c) == "No" for c in cell):
            return None
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    if quoted := _QUOTED.fullmatch(cell):
        cell = quoted[1] or quoted[2]
    if cell[:1] == "(" and cell[-1:] == ")":
        cell = "-" + cell[1:-1]
    found = _NUMBER.fullmatch(cell)
    if found is None:
        infinite = float(cell.replace("∞", "inf")) if _INFINITY.fullmatch(cell) else None
        return None if infinite is None else Number(infinite, infinite)
    sign, before, inner, digits, exponent, after, unit, word = found.groups("")
    if len(sign := sign + inner + after) > 1:
        return None
    word = word.removesuffix("s") if len(word) > 2 else word  # lbs and lb are one unit.
    point, comma = (
        float(sign + digits.translate(_TO_PLAIN[mark]) + exponent)
        if shape.fullmatch(digits) and (not exponent or mark in digits or digits.isdigit())
        else None
        for mark, shape in _SHAPES.items()
    )
    return None if point is None and comma is None else Number(point, comma, before + unit + word)
