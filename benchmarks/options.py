"""What the command line asks of every section."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

REAL = Path(__file__).resolve().parents[2] / 'shared' / 'real'


@dataclass(frozen=True)
class Options:
    only: str = ''
    held_out: bool = False
    seconds: float = 0.25

    @property
    def seed(self) -> int:
        """The first of a thousand seeds for simulated inputs."""
        return 1000 if self.held_out else 0

    def wants(self, what: str) -> bool:
        return re.search(self.only, what) is not None

    def real_files(self, folder: str, pattern: str = '0*.npz') -> list[Path]:
        """This run's half of a set of real frames; none where the data is absent."""
        files = sorted((REAL / folder).glob(pattern))
        return files[self.held_out :: 2] or files


def remark(text: str) -> None:
    """Say something that does not belong in the table."""
    print(text, file=sys.stderr, flush=True)
