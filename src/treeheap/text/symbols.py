"""The placeholder tokens. In a string, each is one Unicode noncharacter."""

import re

_NAMES = (
    *(f"<number{index}>" for index in range(1, 5)),
    *(f"<term{index}>" for index in range(1, 7)),
    *(f"<{slash}tag{index}>" for index in range(1, 4) for slash in ("", "/")),
    "<mark>",
)
SYMBOLS = "".join(chr(0xFDD0 + index) for index in range(len(_NAMES)))
SYMBOL_NAMES = dict(zip(SYMBOLS, _NAMES, strict=True))
SYMBOL_PATTERN = re.compile(f"([{SYMBOLS}])")

NUMBER_SYMBOLS, TERM_SYMBOLS, MARK_SYMBOL = SYMBOLS[:4], SYMBOLS[4:10], SYMBOLS[16]
TAG_SYMBOL_PAIRS = (SYMBOLS[10:12], SYMBOLS[12:14], SYMBOLS[14:16])  # opening and closing
