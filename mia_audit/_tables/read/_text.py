"""Bytes to text, and the separator of its cells."""

import re
from collections import Counter

import chardet

from mia_audit._tables.encode._columns import kind_of
from mia_audit._tables.read._cells import NO_SEPARATOR, Cells, head_of, split_rows
from mia_audit._tables.read._source import Reading
from mia_audit.errors import InputError

# In order of preference, since decimal commas can make a semicolon file look comma-separated.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "none": NO_SEPARATOR}


def to_utf8(data: bytes | bytearray, encoding: str | None, decisions: list[str]) -> bytes:
    """The text as UTF-8 with LF line ends, without byte-order mark, NULs or a Markdown fence."""
    name = (
        encoding
        or chardet.detect(
            data,
            max_bytes=len(data) + 1,  # The first accent may come in the last row.
            prefer_superset=True,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            exclude_encodings=["utf-7"],  # It would turn ASCII such as +AGE- into other letters.
        )["encoding"]
    )
    if name is None:
        raise InputError(
            "It is not text, nor another format that is read. If it is text, pass --encoding."
        )
    try:
        text = data.decode(name).lstrip("\ufeff").rstrip("\x1a").encode()
    except LookupError:
        raise InputError(f"--encoding {name!r} is not a known text encoding.") from None
    except UnicodeError as error:
        raise InputError(f"It is not valid {name} ({error}). Pass another --encoding.") from None
    if not encoding and not name.lower().startswith(("utf", "ascii")):
        decisions.append(f"The file is not UTF-8 and was read as {name} (--encoding).")
    if b"\0" in text:
        text = text.replace(b"\0", b"")
        decisions.append("NUL characters were removed.")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if text.startswith(b"```"):
        text = re.sub(rb"\A```\w*", b"", text).rstrip().removesuffix(b"```")
    if not text or text.isspace():
        raise InputError("It is empty.")
    return text


def _regularity(lines: list[str], separator: str) -> float:
    """The share of rows that have the commonest number of cells above one."""
    rows = split_rows("\n".join([*lines, ""]).encode(), separator)
    widths = Counter(len(cells) for _, cells in rows)
    return max((count / len(rows) for width, count in widths.items() if width > 1), default=0.0)


def _guess_separator(lines: list[str], decimal: str | None, decisions: list[str]) -> str:
    shares = {separator: _regularity(lines, separator) for separator in "\t;|,"}
    separator = max(shares, key=shares.__getitem__)
    top, body = lines[0].strip(), [line.strip() for line in lines[1:] or lines]
    single_values = all(kind_of(line) != "word" for line in body)
    if separator == "," and single_values and shares[","]:  # 1,5 is one number or two.
        if "," not in top or (kind_of(top) != "word" and (decimal == "," or shares[","] < 1)):
            decisions.append(
                "Commas were taken to be part of the numbers; for columns pass --separator ,"
            )
            return NO_SEPARATOR
        if kind_of(top) != "word":
            decisions.append(
                "Commas were taken to separate columns; for one column of numbers with commas "
                "pass --separator none."
            )
    later = _regularity(lines[len(lines) // 2 :], separator)
    if max(shares[separator], later) > 0.5 or (shares[separator] and separator in lines[0]):
        return separator
    kinds = Counter(kind_of(word) for line in body[-20:] for word in line.split()[:50])
    spaced = _regularity(lines, " ") > 0.5 and 2 * kinds["number"] >= kinds.total()
    return " " if spaced and not single_values else NO_SEPARATOR


def cells_of(text: bytes, reading: Reading, decisions: list[str]) -> Cells:
    separator = _SPELLED.get(reading.separator or "", reading.separator)
    if declared := re.match(rb'"?sep=(.)"?\n', text, re.IGNORECASE):
        separator = separator or declared[1].decode()
    first_line = 1 + bool(declared)
    if separator is None:
        lines = [line for line in head_of(text).decode().split("\n") if line.strip()]
        separator = _guess_separator(lines or [""], reading.decimal, decisions)
        if separator not in (",", NO_SEPARATOR):
            decisions.append(f"Cells are separated by {_SEPARATORS[separator]} (--separator).")
    elif len(separator) != 1 or separator in '"\r\n':
        raise InputError(
            f"--separator takes one character, or tab, space or none; got {reading.separator!r}."
        )
    if separator == " ":  # NumPy writes its header as a comment.
        text = re.sub(rb"(?m)^ *# ", b"", text.replace(b"\t", b" "))
    return Cells(text, separator, first_line)
