"""Settings that only the nodes and bag tools act on."""

from __future__ import annotations

from dataclasses import dataclass

from ..schema import setting

SECONDS = (0, 3600)


@dataclass(frozen=True)
class NodeSettings:
    """A base of `Settings`, so that one file means the same to a node, a command and Python."""

    input_type: str = setting(
        'auto',
        "The message on `tensors`; auto takes the publisher's.",
        choices=('auto', 'isaac', 'isaac5', 'cloud', 'image', 'array'),
    )
    input_reliability: str = setting(
        'auto',
        "The reliability of the subscription to `tensors`; auto takes the publisher's.",
        choices=('auto', 'reliable', 'best_effort'),
    )
    input_queue: int = setting(
        4, 'The most frames that wait; one more pushes out the oldest.', limits=(1, 1000)
    )
    class_id_format: str = setting(
        'name',
        "A detection's class_id: the class's name or, as in Isaac ROS, its index.",
        choices=('name', 'index'),
    )
    frame_id: str = setting('', 'The frame of detections whose input names none.')
    stale_timeout: float = setting(
        1.0,
        'Seconds without input after which /diagnostics shows an error; 0 is never.',
        tunable=True,
        limits=SECONDS,
    )
    max_stamp_age: float = setting(
        5.0,
        "Seconds between a frame's stamp and the clock, beyond which /diagnostics warns; 0 is no "
        'limit.',
        tunable=True,
        limits=SECONDS,
    )
    time_budget: float = setting(
        0.1,
        'Seconds for one frame, beyond which /diagnostics warns; 0 is no limit.',
        tunable=True,
        limits=SECONDS,
    )

    @property
    def join_depth(self) -> int:
        """How many frames may wait for a tensor that comes on a topic of its own."""
        return max(self.input_queue, 2)

    def class_ids(self) -> tuple[str, ...]:
        """Return the `class_id` of each label."""
        names: tuple[str, ...] = self.class_names  # type: ignore[attr-defined]
        return names if self.class_id_format == 'name' else tuple(map(str, range(len(names))))
