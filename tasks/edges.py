"""Which task runs Prefect's graph joins. Each stage starts when the one before has ended."""

from __future__ import annotations

from collections import deque
from uuid import UUID

MOST = 200
"""Tasks of a stage with an edge into them, and as many with an edge out. More would only slow the UI."""


class Edges:
    """A stage's first task follows all of the stage before, and its others the task that ended last."""

    def __init__(self) -> None:
        self._before: tuple[UUID, ...] = ()
        self._ended: deque[UUID] = deque(maxlen=MOST)
        self._started = 0

    def next_stage(self) -> None:
        self._before = tuple(self._ended) or self._before
        self._ended.clear()
        self._started = 0

    def into_next_task(self) -> tuple[UUID, ...]:
        self._started += 1
        if self._started == 1:
            return self._before
        return self._before[-1:] if self._started <= MOST else ()

    def ended(self, task_run: UUID) -> None:
        self._ended.append(task_run)
