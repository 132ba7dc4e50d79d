"""A progress bar and log messages, for a terminal or a notebook."""

import html
import shutil
import sys
import time
from typing import Any

from tqdm import tqdm

from daskeval.redaction import redact_text

_INITIAL_DELAY_SECONDS = 1.0
_DRAW_INTERVAL_SECONDS = 0.25


def _is_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


class ProgressBar:
    """With `enabled=None`, it appears after a delay, and only in a terminal or notebook."""

    def __init__(self, title: str, enabled: bool | None) -> None:
        self._title, self._in_notebook = title, _is_notebook()
        is_interactive = self._in_notebook or (sys.stderr is not None and sys.stderr.isatty())
        self.enabled = is_interactive if enabled is None else enabled
        self._next_draw_time = time.perf_counter() + (0 if enabled else _INITIAL_DELAY_SECONDS)
        self._messages: list[str] = []
        self._bar_html = ""
        self._bar: Any = None
        self._printed_count = 0

    def reserve_notebook_output(self) -> None:
        """Create the display in the current cell, for a job that outlives the cell."""
        if self.enabled and self._in_notebook:
            self._draw_in_notebook()

    def log_message(self, message: str) -> None:
        self._messages.append(redact_text(message))
        if self.enabled and (self._bar is not None or time.perf_counter() >= self._next_draw_time):
            self._draw_in_notebook() if self._in_notebook else self._print_messages()

    def update_counts(
        self, finished_count: int, total: int, remaining_seconds: float | None, force: bool = False
    ) -> None:
        """`force` redraws a bar that is already visible before the next draw is due."""
        now = time.perf_counter()
        is_due = now >= self._next_draw_time or (force and self._bar is not None)
        if not (self.enabled and is_due):
            return
        self._next_draw_time, time_text = now + _DRAW_INTERVAL_SECONDS, ""
        if remaining_seconds:
            time_text = f"about {tqdm.format_interval(remaining_seconds)} left"
        if self._in_notebook:
            bar = f'<progress value="{finished_count}" max="{max(total, 1)}"></progress>'
            self._bar_html = f"{bar} {finished_count:,} of {total:,} replicates {time_text}"
            self._draw_in_notebook()
            return
        self._print_messages()
        if self._bar is None:
            bar_format = "{desc} {percentage:3.0f}%|{bar}| {n:,}/{total:,} [{elapsed}{postfix}]"
            # tqdm draws nothing in a terminal that reports no size, as those of CI often do.
            width, height = shutil.get_terminal_size()
            self._bar = tqdm(
                desc=self._title, total=total, bar_format=bar_format, ncols=width - 1, nrows=height
            )
        if not sys.stderr.isatty():
            self._next_draw_time = now + 20 * _DRAW_INTERVAL_SECONDS  # Few lines in a log file.
        self._bar.n = finished_count
        self._bar.set_postfix_str(time_text)

    def close(self) -> None:
        if self._bar is not None and not self._in_notebook:
            self._bar.close()

    def _print_messages(self) -> None:
        for line in self._messages[self._printed_count :]:
            tqdm.write(line, file=sys.stderr)
        self._printed_count = len(self._messages)

    def _draw_in_notebook(self) -> None:
        from IPython.display import HTML, display

        lines = [*map(html.escape, self._messages), f"{html.escape(self._title)} {self._bar_html}"]
        content = HTML("<br>".join(lines))  # type: ignore[no-untyped-call,unused-ignore]
        if self._bar is None:
            self._bar = display(content, display_id=True)  # type: ignore[no-untyped-call,unused-ignore]
        else:
            self._bar.update(content)
