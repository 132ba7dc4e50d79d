"""The ``daskeval`` command. Nothing heavy is imported until a command runs."""

import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module

from daskeval.cli.cluster import CommandCluster
from daskeval.cli.console import Console, wrap_stream
from daskeval.cli.exit_codes import EXIT_SIGNAL_BASE, describe_error
from daskeval.cli.parser import build_parser
from daskeval.redaction import redact_errors

__all__ = ["main"]

# Windows has no SIGHUP.
_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default `sys.argv[1:]`, and return its exit code.

    The exit code is 0 on success, 1 for an unmet requirement, 2 for bad input, 3 for a failed
    run, and 128 plus the signal number after SIGINT, SIGTERM or SIGHUP.

    >>> main(["show", "no-such-directory"])
    2
    """
    arguments = sys.argv[1:] if argv is None else list(argv)
    urls = [argument for argument in arguments if "://" in argument or "@" in argument]
    signals: list[int] = []
    with (
        redirect_stderr(wrap_stream(sys.stderr, urls)),
        redact_errors(*urls),
        _interrupt_on_signals(signals),
    ):
        args = build_parser().parse_args(arguments)
        console = Console(sys.stdout, json_only=args.json, urls=urls)
        try:
            return _run_command(args, console)
        except (Exception, KeyboardInterrupt) as error:
            # A library may convert KeyboardInterrupt into another exception type.
            if signals or not isinstance(error, Exception):
                console.print_error("daskeval: interrupted.")
                return EXIT_SIGNAL_BASE + (signals[0] if signals else signal.SIGINT)
            if args.debug:
                raise
            exit_code, message = describe_error(error, urls)
            console.print_error(f"daskeval: {message}")
            return exit_code


def _run_command(args: Namespace, console: Console) -> int:
    # Output of a model or a library goes to stderr, so that stdout has only the results.
    with redirect_stdout(sys.stderr), CommandCluster(args) as cluster:
        module = import_module(f"daskeval.cli.commands.{args.command}")
        return int(module.run_command(args, console, cluster))


@contextmanager
def _interrupt_on_signals(received_signals: list[int]) -> Iterator[None]:
    """Raise KeyboardInterrupt on a termination signal, and append its number to `received`."""

    def handle_signal(number: int, _frame: object) -> None:
        received_signals.append(number)
        # A closing terminal and `timeout` send their signal twice, which must not abort the
        # cleanup. A second Ctrl-C is deliberate.
        if len(received_signals) == 1 or number == signal.SIGINT:
            raise KeyboardInterrupt

    with ExitStack() as stack:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            # nohup ignores SIGHUP, and a program that calls `main` may have its own handler.
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                stack.callback(signal.signal, number, signal.signal(number, handle_signal))
        yield
