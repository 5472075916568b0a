"""What the label formats with a text file for each frame share."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError
from ..folders import files_by_name

CLASS_LISTS = ('classes.txt', 'obj.names')
_OTHER_FILES = ('classes', 'calib', 'readme')


def label_files(folder: Path) -> dict[str, Path]:
    files = files_by_name(folder, ('.txt',))
    return {name: file for name, file in files.items() if name.lower() not in _OTHER_FILES}


def lines(file: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the place and the words of each line that has any, and is no comment."""
    data = file.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(f'{file} is not UTF-8 text (byte {error.start}); save it so') from None
    for count, line in enumerate(text.splitlines(), 1):
        if (words := line.split()) and not words[0].startswith('#'):
            yield f'{file}:{count}', words


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def number(word: str, place: str, what: str) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        hint = ' (write a decimal point, and spaces between fields)' if ',' in word else ''
        raise InputError(f'{place}: {what} is {word!r}, which is not a finite number{hint}')
    return value


def class_list(*folders: Path) -> list[str]:
    """Return the names, one a line, in the first class list that these folders have."""
    files = (folder / name for folder in folders for name in CLASS_LISTS)
    file = next(filter(Path.is_file, files), None)
    return [' '.join(words) for _, words in lines(file)] if file else []
