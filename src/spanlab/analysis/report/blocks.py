"""The parts of the page: an answer in words, with the table and figures that support it."""

import base64
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.text import Text

from spanlab.analysis.report.figures import THEMED_COLORS
from spanlab.io.tables import TableRow, format_csv

MEDIA_TYPES = {"svg": "image/svg+xml", "pdf": "application/pdf", "csv": "text/csv"}
NO_METADATA = {"svg": dict.fromkeys(("Creator", "Date", "Format", "Type")), "pdf": {"CreationDate": None}}


@dataclass
class Panel:
    title: str
    files: dict[str, bytes]  # by suffix
    rows: Sequence[TableRow]
    name: str  # of its files

    @classmethod
    def from_figure(cls, title: str, figure: Figure, rows: Sequence[TableRow] = ()) -> Panel:
        for text in figure.findobj(Text):
            text.set_fontfeatures(["-liga"])  # ligatures are not in Latin-1: see `figures`
        files = {}
        for suffix, metadata in NO_METADATA.items():
            figure.savefig(buffer := io.BytesIO(), format=suffix, metadata=metadata)
            figure.set_layout_engine(None)  # keeps the first layout, which takes most of the time
            files[suffix] = buffer.getvalue()
        if rows:
            files["csv"] = format_csv(list(rows)).encode()
        return cls(title, files, rows, re.sub(r"\W+", "-", title.lower()).strip("-")[:100])

    def build_data_url(self, suffix: str) -> str:
        return f"data:{MEDIA_TYPES[suffix]};base64,{base64.b64encode(self.files[suffix]).decode()}"

    def build_inline_svg(self) -> str:
        """With the page's colours in place of the neutral ones. matplotlib has escaped its text."""
        svg = self.files["svg"].decode()
        for color, variable in THEMED_COLORS.items():
            svg = re.sub(rf"(fill|stroke): {color}(?=[^<>]*>)", rf"\1: var({variable})", svg)
        return svg[svg.index("<svg") :]


class Link(NamedTuple):
    text: str
    url: str


class Block(NamedTuple):
    answers: Sequence[str] = ()
    links: Sequence[Link] = ()
    rows: Sequence[TableRow] = ()
    notes: Sequence[str] = ()
    panels: Sequence[Panel] = ()
