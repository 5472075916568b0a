"""The tree of coordinate frames on `/tf_static` and `/tf`, and moving labels through it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from detpost_ros.messages.cdr import Header, deserialise

from ..errors import InputError, seconds
from .labels import Labels

TF_STATIC, TF = '/tf_static', '/tf'
TF_MESSAGE = 'tf2_msgs/msg/TFMessage'
_LEAST_UPRIGHT = np.cos(np.radians(30))
# In nanoseconds: the longest gap in /tf to interpolate, and how long its ends hold.
_LONGEST_GAP, _HOLD = 10**9 + 10**8, 10**7


class NoPoseError(InputError):
    """`/tf` joins two frames, but not at the time that is asked for."""


class Link(NamedTuple):
    """Where a frame is in its parent."""

    parent: str
    poses: np.ndarray  # [N, 7]: a translation and a quaternion
    stamps: np.ndarray | None = None  # ascending; None if it never moves

    def matrix(self, stamp: int) -> np.ndarray:
        pose = (
            self.poses[0] if self.stamps is None else _interpolated(self.stamps, self.poses, stamp)
        )
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = _matrices(pose[None, 3:])[0], pose[:3]
        return matrix


Tree = dict[str, Link]  # by child frame


def static_links(raw: bytes) -> Tree:
    return {child: Link(parent, np.array([pose])) for child, parent, _, pose in _transforms(raw)}


def moving_links(messages: Iterable[bytes]) -> Tree:
    samples: dict[tuple[str, str], dict[int, tuple]] = {}
    for raw in messages:
        for child, parent, stamp, pose in _transforms(raw):
            samples.setdefault((child, parent), {})[stamp] = pose
    tree = {}
    for (child, parent), by_stamp in samples.items():
        stamps = sorted(by_stamp)
        poses = np.array([by_stamp[stamp] for stamp in stamps])
        # Some drivers repeat a fixed transform on /tf, slowly.
        is_fixed = len(poses) > 1 and (poses == poses[0]).all()
        tree[child] = Link(parent, poses, None if is_fixed else np.array(stamps))
    return tree


def quaternions(messages: list[Any]) -> np.ndarray:
    return np.array([(q.x, q.y, q.z, q.w) for q in messages]).reshape(-1, 4)


def moved(labels: Labels, header: Header, tree: Tree) -> Labels:
    """Return labels in a header's frame at its stamp, or refuse."""
    source, target = labels.frame_id.lstrip('/'), header.frame_id.lstrip('/')
    if is_same_frame(source, target):
        return labels
    mismatch = f'the labels are in the frame {source!r} and the detections in {target!r}'
    advice = f'If the two are the same, give --truth-frame {target}'
    if not labels.box_format.is_3d:
        raise InputError(f'{mismatch}, and 2D boxes cannot move between cameras. {advice}')
    matrix = between(source, target, tree, header.stamp)
    if matrix is None:
        raise InputError(f'{mismatch}, and neither {TF_STATIC} nor {TF} joins them. {advice}')

    boxes, rotations, turn = labels.boxes.copy(), labels.rotations, matrix[:3, :3]
    if rotations is None:
        rotations = np.zeros((len(boxes), 4))
        rotations[:, 2], rotations[:, 3] = np.sin(boxes[:, 6] / 2), np.cos(boxes[:, 6] / 2)
    axes = turn @ _matrices(rotations)
    if not (np.abs(axes[:, 2, 2]) >= _LEAST_UPRIGHT).all():
        raise InputError(f'{mismatch}, where their z axes do not point up; only yaw can be scored')
    boxes[:, :3] = boxes[:, :3] @ turn.T + matrix[:3, 3]
    boxes[:, 6] = np.arctan2(axes[:, 1, 0], axes[:, 0, 0])
    result = replace(labels, boxes=boxes, frame_id=header.frame_id, rotations=None)
    if labels.velocities is not None:
        result.velocities = labels.velocities @ turn[:2, :2].T
    if labels.projection is not None:
        result.projection = labels.projection @ np.linalg.inv(matrix)
    if labels.calibration is not None:
        result.calibration = labels.calibration @ np.array([np.linalg.inv(matrix), np.eye(4)])
    return result


def is_same_frame(one: str, other: str) -> bool:
    """A frame without a name fits any other."""
    return one.lstrip('/') == other.lstrip('/') or not (one.lstrip('/') and other.lstrip('/'))


def are_joined(one: str, other: str, tree: Tree) -> bool:
    return is_same_frame(one, other) or _to_root(one, tree)[-1] == _to_root(other, tree)[-1]


def between(source: str, target: str, tree: Tree, stamp: int) -> np.ndarray | None:
    """Return the matrix from one frame's coordinates to another's, if the tree joins them."""
    if is_same_frame(source, target):
        return np.eye(4)
    up, down = _to_root(source, tree), _to_root(target, tree)
    if up[-1] != down[-1]:
        return None
    matrices = [np.eye(4), np.eye(4)]
    for side, (own, other) in enumerate([(up, down), (down, up)]):
        for frame in (frame for frame in own if frame not in other):
            matrices[side] = tree[frame].matrix(stamp) @ matrices[side]
    return np.linalg.inv(matrices[1]) @ matrices[0]


def _transforms(raw: bytes) -> Iterator[tuple[str, str, int, tuple[float, ...]]]:
    for link in deserialise(raw, TF_MESSAGE).transforms:
        shift, turn, header = (
            link.transform.translation,
            link.transform.rotation,
            Header.of(link.header),
        )
        pose = shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w
        yield link.child_frame_id.lstrip('/'), header.frame_id.lstrip('/'), header.stamp, pose


def _to_root(frame: str, tree: Tree) -> list[str]:
    frames = [frame.lstrip('/')]
    while frames[-1] in tree:
        if len(frames) > len(tree):
            raise InputError(f'the transforms have a loop through the frame {frames[-1]!r}')
        frames.append(tree[frames[-1]].parent)
    return frames


def _interpolated(stamps: np.ndarray, poses: np.ndarray, stamp: int) -> np.ndarray:
    """Go straight between the two poses round a stamp, turning evenly, as tf2 does."""
    after = int(np.searchsorted(stamps, stamp))
    if not (0 < after < len(stamps) and stamps[after] - stamps[after - 1] <= _LONGEST_GAP):
        nearest = np.abs(stamps - stamp).argmin()
        if abs(stamps[nearest] - stamp) > _HOLD:
            raise NoPoseError(
                f'{TF} has no pose at {seconds(stamp)} s; '
                f'its nearest is at {seconds(int(stamps[nearest]))} s'
            )
        return poses[nearest]
    start, end = poses[after - 1], poses[after]
    share = (stamp - stamps[after - 1]) / (stamps[after] - stamps[after - 1])
    cosine = start[3:] @ end[3:]
    # The weights of a slerp, but for a common factor, and safe where there is no turn.
    shares = np.array([1 - share, share])
    first, second = shares * np.sinc(shares * np.arccos(min(abs(cosine), 1)) / np.pi)
    turn = first * start[3:] + np.copysign(second, cosine) * end[3:]
    return np.concatenate([start[:3] + share * (end[:3] - start[:3]), turn])


def _matrices(rotations: np.ndarray) -> np.ndarray:
    """Turn quaternions (x, y, z, w) into [N, 3, 3]. One that was left at zero is no rotation."""
    lengths = np.linalg.norm(rotations, axis=1, keepdims=True)
    x, y, z, w = (rotations / np.where(lengths > 0, lengths, 1)).T
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
    return np.moveaxis(np.array(rows), 2, 0)
