"""R's `write.table` starts each row with a row name, and writes no header cell for it.

Such a row has one field more than the header, as does a row that ends with a separator.
"""

import re
from collections.abc import Sequence

from rocreport.issues import DataIssue, FatalReadError
from rocreport.readers.csv_parser import NUMERIC_FIELD

_MISSING_NUMBERS = ("", "NA")
_AMBIGUOUS_ISSUE = DataIssue(
    None,
    "each row has one more field than the header, which can be a row name or a separator at the end",
    "Add a name for the row names to the header, or end the header with the separator too.",
)


def has_row_names(
    rows: Sequence[list[str]], first_line: str, separator: str, field_count: int, numeric_indices: Sequence[int]
) -> bool:
    """Return whether `rows`, the first rows below a header of `field_count` fields, start with a row name.

    `first_line` is the text of the first row. Raises `FatalReadError` if both readings give numbers at the header's
    `numeric_indices` and the quoting does not decide.
    """
    if not rows or any(len(row) != field_count + 1 for row in rows) or len({row[0] for row in rows}) < len(rows):
        return False
    is_quoted_number = bool(re.match(r'"\d+"', first_line))  # How R writes its default row names.
    if any(row[-1].strip() for row in rows):
        # In a comma-separated file, an unquoted decimal comma also adds a field to each row.
        return is_quoted_number or (separator != "," and len(rows) > 1)

    def has_numbers(shift: int) -> bool:
        columns = ([row[index + shift].strip() for row in rows] for index in numeric_indices)
        numbers = ([cell for cell in column if cell not in _MISSING_NUMBERS] for column in columns)
        return all(cells and all(map(NUMERIC_FIELD.fullmatch, cells)) for cells in numbers)

    if not has_numbers(shift=1):
        return False
    if is_quoted_number or not has_numbers(shift=0):
        return True
    if numeric_indices:
        raise FatalReadError(_AMBIGUOUS_ISSUE)
    return False
