"""Reads a report back: from its JSON, or from text or Markdown that someone pasted."""

import json
import re
import sys
from contextlib import suppress
from itertools import islice
from typing import Any

from cuspect.env.pasted import parse_pasted
from cuspect.env.report import EnvReport
from cuspect.env.typed import from_plain
from cuspect.errors import InputError, LimitError
from cuspect.files import MAX_TEXT_BYTES, StrPath, read_text
from cuspect.plain import SCHEMA_VERSION

# An issue body may hold other JSON before the report, but each attempt costs a pass over the text.
_MAX_JSON_ATTEMPTS = 20
_MAX_JSON_LENGTH = 2 << 20
_JSON_START = re.compile(r'\{\s*"(?:{})"'.replace("{}", "|".join(("schema", "command", *EnvReport._fields))))
_DECORATION = re.compile(r"\x1b\[[0-9;]{0,20}m|^(?: {0,3}> ?){1,9}|\r", re.MULTILINE)


def load_report(path: StrPath) -> EnvReport:
    """The report in a file, or on standard input if the path is `-`."""
    if path == "-":
        path, text = "standard input", sys.stdin.buffer.read(MAX_TEXT_BYTES + 1).decode(errors="replace")
    else:
        text = read_text(path)
    try:
        return parse_report(text)
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error


def parse_report(text: str) -> EnvReport:
    """The output of `cuspect env`, in any format, from anywhere in `text`.

    JSON gives the whole snapshot. Text and Markdown give the findings, GPUs, driver, libraries,
    packages, variables and the versions of Python and torch. Raises InputError if there is no report.
    """
    if len(text) > MAX_TEXT_BYTES:
        raise LimitError(f"the report is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    text = _DECORATION.sub("", text)
    # JSON has no line break inside a string, so any there came from a terminal.
    unbroken = text.replace("\n", "")
    if document := _find_json(unbroken):
        if document.get("schema") != SCHEMA_VERSION:
            raise InputError("this report has a newer format; upgrade cuspect to read it")
        return from_plain(EnvReport, document, "the report")
    if report := parse_pasted(text):
        return report
    if re.search(r'"command": ?"env"', unbroken):
        raise InputError(
            "the JSON report is cut short, damaged or over 2 MiB; save all that `cuspect env --json` prints"
        )
    raise InputError("found no output of `cuspect env`")


def _find_json(text: str) -> dict[str, Any] | None:
    for start in islice(_JSON_START.finditer(text), _MAX_JSON_ATTEMPTS):
        candidate = text[start.start() : start.start() + _MAX_JSON_LENGTH]
        with suppress(ValueError, RecursionError):
            document: dict[str, Any] = json.JSONDecoder().raw_decode(candidate)[0]
            if document.get("command") == "env" and "gpus" in document:
                return document
    return None
