"""The command line. It parses, calls the public interface and prints."""

import atexit
import gc
import io
import os
import sys
from typing import Any

import click

from bayeslsq import __version__
from bayeslsq.cli import options
from bayeslsq.cli.compare import compare
from bayeslsq.cli.fit import fit
from bayeslsq.cli.invert import invert
from bayeslsq.cli.output import tell
from bayeslsq.cli.predict import predict
from bayeslsq.cli.saved_fits import merge, show, update
from bayeslsq.cli.track import track
from bayeslsq.errors import BayesLsqError

BAD_INPUT = 2
# What a shell reports of a program that SIGINT or SIGPIPE ended. Click would use 1, which means more here.
INTERRUPTED, PIPE_CLOSED = 130, 141

# The library's remedies name its arguments. These are the options that stand for them.
_OPTIONS = {
    "missing='drop'": "--missing drop",
    "columns={": "--column NAME=HEADING",
    "`columns`": "--column NAME=HEADING",
    "`priors`": "--prior 'NAME=Normal(0, sd=10)' or --prior NAME=flat",
    "`noise_sd`": "--noise-sd",
    "noise_sd=": "--noise-sd",
    "`levels`": "--levels NAME=FIRST,SECOND",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            # Python flushes once more as it exits, and would complain again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(PIPE_CLOSED)
        except (BayesLsqError, OSError, MemoryError) as error:
            tell(f"Error: {_explained(error, ctx)}")
            ctx.exit(BAD_INPUT)


def _explained(error: Any, ctx: click.Context) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer coefficients, or leave out --check, --report and --by."
    offered = {name for option in main.commands[str(ctx.invoked_subcommand)].params for name in option.opts}
    message = getattr(error, "command_line", str(error))
    flags = {
        option for words, option in _OPTIONS.items() if words in message and option.split()[0] in offered
    }
    return message + (f"\nOn the command line: {'; '.join(sorted(flags))}" if flags else "")


@click.group(
    cls=_Commands,
    commands=[fit, track, update, predict, invert, compare, merge, show],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=options.examples("""
        bayeslsq fit "Voltage ~ Current" readings.csv
        bayeslsq fit models/ohm.toml readings.csv --check --save fit.json
        bayeslsq predict fit.json --at I=0.7
        """),
)
@click.version_option(__version__, prog_name="bayeslsq", message="%(prog)s %(version)s")
def main() -> None:
    """Exact Bayesian least squares, from a batch or row by row, cross-checked against PyMC.

    The exit status is 0, 1 for a failed cross-check, or 2 for bad input.
    """
    # Collecting the libraries' objects as they load, and again at exit, would add a fifth to a small fit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
