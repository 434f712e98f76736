import argparse

from cuspect.cli.output import add_format_options, emit
from cuspect.codes import explain_codes
from cuspect.render.codes_view import codes_view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("code", nargs="?", metavar="CODE", help="such as no-kernel-image; default: list all")
    add_format_options(parser)


def run(arguments: argparse.Namespace) -> int:
    return emit(arguments, explain_codes(arguments.code), codes_view)
