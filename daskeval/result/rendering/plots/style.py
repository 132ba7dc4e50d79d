"""Plot styles: a color-blind-safe palette, and text that is never parsed as markup."""

from functools import cache
from typing import Any, NamedTuple

TEXT_COLOR = "#1f2933"
MUTED_COLOR = "#5f6b78"
AXIS_COLOR = "#c3cad2"
GRID_COLOR = "#e9ecf0"
SCREEN_FONTS = "Helvetica Neue, Arial, sans-serif"
REFERENCE_LINE: dict[str, Any] = {"color": MUTED_COLOR, "ls": (0, (2, 3)), "lw": 1, "zorder": 1}

# Fonts with Korean, Chinese and Japanese characters, which matplotlib's default font lacks.
_CJK_FONTS = (
    *("Noto Sans CJK KR", "Noto Sans KR", "NanumGothic", "Malgun Gothic", "Apple SD Gothic Neo"),
    *("AppleGothic", "Noto Sans CJK JP", "Microsoft YaHei", "Arial Unicode MS"),
)


class SeriesStyle(NamedTuple):
    """Series differ in dashes and marker as well as color, for grayscale printing."""

    color: str
    dashes: tuple[int, ...]
    marker: str

    @property
    def line_kwargs(self) -> dict[str, Any]:
        linestyle = (0, self.dashes) if self.dashes else "-"
        return {"color": self.color, "linestyle": linestyle, "linewidth": 1.6}

    @property
    def marker_kwargs(self) -> dict[str, Any]:
        return {"color": self.color, "marker": self.marker, "markersize": 4.5}


# The Okabe-Ito palette without its yellow, which has too little contrast on white.
SERIES_STYLES = (
    SeriesStyle("#0072b2", (), "o"),
    SeriesStyle("#d55e00", (4, 2), "s"),
    SeriesStyle("#009e73", (1, 1), "^"),
    SeriesStyle("#cc79a7", (5, 1, 1, 1), "D"),
    SeriesStyle("#e69f00", (8, 2), "v"),
    SeriesStyle("#56b4e9", (2, 2), "P"),
    SeriesStyle("#222222", (4, 1, 1, 1, 1, 1), "X"),
)
BACKGROUND_STYLE = SeriesStyle("#a4adb8", (), "x")


def get_series_style(index: int) -> SeriesStyle:
    """Beyond the end of the palette, colors repeat with other dashes and markers."""
    cycle, offset = divmod(index, len(SERIES_STYLES))
    style = SERIES_STYLES[(offset + cycle) % len(SERIES_STYLES)]
    return style._replace(color=SERIES_STYLES[offset].color)


def get_text_kwargs(*texts: str) -> dict[str, Any]:
    """Return matplotlib keywords that draw `texts` literally, in a font that has their glyphs."""
    import matplotlib

    kwargs: dict[str, Any] = {"parse_math": False, "usetex": False}
    if not all(text.isascii() for text in texts):
        kwargs["fontfamily"] = [*matplotlib.rcParams["font.family"], *_find_cjk_fonts()]
    return kwargs


@cache
def _find_cjk_fonts() -> list[str]:
    from matplotlib.font_manager import fontManager

    installed_fonts = set(fontManager.get_font_names())
    return [name for name in _CJK_FONTS if name in installed_fonts][:2]
