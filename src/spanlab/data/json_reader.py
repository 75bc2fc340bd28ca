"""JSON and JSON Lines, decoded from a stream one value at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn, TextIO

from spanlab.errors import InputError

CHUNK_CHARACTERS = 1 << 20
BUFFER_GROWTH = 7  # a value that does not fit is decoded again, so the buffer grows by a large factor
NON_WHITESPACE = re.compile(r"\S")


class JsonReader:
    """Each top-level value, or each item of a top-level list."""

    def __init__(self, file: TextIO) -> None:
        self.file, self.decoder = file, json.JSONDecoder()
        self.buffer, self.offset = "", 0
        self.line_count, self.column_count = 0, 0  # before the buffer
        self.top_level_count = 0

    def __iter__(self) -> Iterator[Any]:
        while character := self._peek_character():
            self.top_level_count += 1
            if character == "[":
                yield from self._iterate_items()
            else:
                yield self._decode_value()

    def _iterate_items(self) -> Iterator[Any]:
        self.offset += 1
        if self._peek_character() != "]":
            yield self._decode_value()
            while self._peek_character() == ",":
                self.offset += 1
                yield self._decode_value()
        if self._peek_character() != "]":
            self._raise_error(json.JSONDecodeError("Expecting ',' or ']'", self.buffer, self.offset))
        self.offset += 1

    def _decode_value(self) -> Any:
        self._peek_character()
        while True:
            try:
                value, self.offset = self.decoder.raw_decode(self.buffer, self.offset)
                return value
            except json.JSONDecodeError as error:
                if not self._extend_buffer():
                    self._raise_error(error)

    def _peek_character(self) -> str:
        """Skip whitespace, and return the next character, or an empty string at the end."""
        while not (match := NON_WHITESPACE.search(self.buffer, self.offset)):
            self.offset = len(self.buffer)
            if not self._extend_buffer():
                return ""
        self.offset = match.start()
        return match[0]

    def _extend_buffer(self) -> bool:
        """Drop the text before `offset` and read more. At the end of the file, returns false and changes nothing."""
        chunk = self.file.read(max(CHUNK_CHARACTERS, BUFFER_GROWTH * (len(self.buffer) - self.offset)))
        if not chunk:
            return False
        last_line_end = self.buffer.rfind("\n", 0, self.offset)
        self.line_count += self.buffer.count("\n", 0, self.offset)
        self.column_count = self.column_count + self.offset if last_line_end < 0 else self.offset - last_line_end - 1
        self.buffer, self.offset = self.buffer[self.offset :] + chunk, 0
        return True

    def _raise_error(self, error: json.JSONDecodeError) -> NoReturn:
        column = error.colno + (self.column_count if error.lineno == 1 else 0)
        location = f"line {self.line_count + error.lineno}, column {column}"
        raise InputError(f"{location}: not valid JSON, or truncated ({error.msg})") from error
