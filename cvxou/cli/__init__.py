"""The `cvxou` command. Results go to standard output, and messages to standard error."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Sequence

from cvxou.cli.arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 1 if it fails, 2 for bad usage, and 130 for Ctrl-C."""
    options = parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name need not be in the terminal's alphabet.
    try:
        return _run(options)
    except KeyboardInterrupt:
        print("cvxou: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _run(options: Namespace) -> int:
    from cvxou.cli import commands, verify
    from cvxou.convex.certificate import NotCertifiedError  # These load late, so that --help is quick.

    try:
        run = verify.run if options.command == "verify" else getattr(commands, options.command)
        status = run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except (ValueError, OSError, ImportError, MemoryError, NotCertifiedError) as error:
        commands.say(f"error: {str(error) or 'not enough memory'}")
        return 1
    return status
