"""What the benchmark needs from a database of either engine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple


class Fingerprint(NamedTuple):
    rows: int
    hash_sum: int

    def __str__(self) -> str:
        return f"{self.rows:,} rows with hash {self.hash_sum}"


class Database(ABC):
    """One contender's database, with a saved starting state."""

    history: str
    """What a first build selects from."""
    batch: str
    """What a later run selects from."""
    row_hash: str
    """An integer made from all columns of an order."""

    @abstractmethod
    def start_empty(self, history_query: str) -> None:
        """Leaves nothing but the history, ready for a first build."""

    @abstractmethod
    def offer_batch(self, batch_query: str) -> None: ...

    @abstractmethod
    def has_saved_start(self) -> bool: ...

    @abstractmethod
    def save_start(self) -> None: ...

    @abstractmethod
    def restore_start(self) -> None:
        """Also waits until the restored state is on disk, so that a timed commit does not pay for it."""

    @abstractmethod
    def query(self, sql: str) -> str:
        """Returns CSV without a header."""

    def fingerprints(self, relations: Sequence[str]) -> list[Fingerprint]:
        selects = [
            f"SELECT {position}, count(*), coalesce(sum({self.row_hash}), 0) FROM {relation} AS checked"
            for position, relation in enumerate(relations)
        ]
        lines = self.query(" UNION ALL ".join(selects) + " ORDER BY 1").splitlines()
        return [Fingerprint(int(rows), int(hash_sum)) for _, rows, hash_sum in (line.split(",") for line in lines)]
