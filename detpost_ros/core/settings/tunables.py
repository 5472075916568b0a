"""The settings that every head has. A head is a subclass that adds its facts and its plan."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from .. import schema
from ..errors import Fault, SettingsError, TensorError
from ..limits import MAX_CANDIDATES, MAX_CLASSES, MAX_TENSORS
from ..plan import Group, Labelling, Plan, Rules, lowest_passing
from ..schema import INHERIT, setting
from ..views import Shape, View
from .node_options import NodeSettings

Self = TypeVar('Self', bound='Settings')
Window = tuple[int, int, int, int]  # x1, y1, x2, y2

HEADS: dict[str, type[Settings]] = {}

THRESHOLD: dict[str, Any] = {'tunable': True, 'limits': (0, 1)}
OVERRIDE: dict[str, Any] = {**THRESHOLD, 'special': INHERIT}
CAP: dict[str, Any] = {'tunable': True, 'limits': (1, MAX_CANDIDATES), 'special': -1}


@dataclass(frozen=True)
class Settings(NodeSettings):
    """One whole, valid set of values. Make it with `load_settings`, and vary it with `changed`."""

    head: str = setting('', 'The model family, which says how the tensors are read.')
    backend: str = setting(
        'auto', 'Where to run; auto follows the tensors.', choices=('auto', 'cuda', 'cpu')
    )
    class_names: tuple[str, ...] = setting((), 'The classes, in the order of their labels.')
    tensor_names: tuple[str, ...] = setting((), "The model's outputs, in the head's order.")
    tensor_scales: tuple[float, ...] = setting(
        (),
        'For 8-bit tensors, in the order of tensor_names: value = (stored - zero point) x scale.',
        limits=(1e-30, 1e30),
    )
    tensor_zero_points: tuple[int, ...] = setting(
        (), 'For 8-bit tensors, in the order of tensor_names; none means 0.', limits=(-128, 255)
    )

    score_threshold: float = setting(0.25, 'Lower scores are dropped, before NMS.', **THRESHOLD)
    class_score_threshold: dict[str, float] = setting(
        {}, "This class's score threshold; -1 follows score_threshold.", **OVERRIDE
    )
    nms_threshold: float = setting(
        0.45, 'A box is dropped if its IoU with a better one is above this.', **THRESHOLD
    )
    class_nms_threshold: dict[str, float] = setting(
        {}, 'The IoU above which a box of this class is dropped; -1 follows nms_threshold.',
        **OVERRIDE,
    )  # fmt: skip
    nms_eta: float = setting(
        1.0, 'Each kept box multiplies an NMS threshold above 0.5 by this.', **THRESHOLD
    )
    nms_top_k: int = setting(30000, 'The most candidates that enter NMS; -1 is the limit.', **CAP)
    keep_top_k: int = setting(300, 'The most boxes that leave NMS; -1 is the limit.', **CAP)
    multi_label: bool = setting(
        False, 'Let an anchor give every class that passes, not only its best.', tunable=True
    )
    class_agnostic: bool = setting(
        False, 'Let boxes of different classes suppress each other.', tunable=True
    )
    class_nms_group: dict[str, int] = setting(
        {}, 'With class_agnostic, only boxes of one number suppress each other; -1 is one too.',
        tunable=True, limits=(0, MAX_CLASSES), special=-1,
    )  # fmt: skip
    candidate_min_score: float = setting(
        0.05, 'Candidates hold the scores from this up, or from a lower threshold.', **THRESHOLD
    )

    # What a head may override beside its methods.
    sensor: ClassVar[str]
    single_tensor: ClassVar[bool] = False
    clips_before_nms: ClassVar[bool] = False  # to the picture, which its plan is then given
    expects_final_rows: ClassVar[bool] = False  # and needs NMS only if a plan is not `is_final`
    inclusive: ClassVar[bool] = False  # a score equal to its threshold passes
    cap_group: ClassVar[Group] = Group.FRAME
    agnostic_group: ClassVar[Group] = Group.FRAME
    keep_group: ClassVar[Group] = Group.FRAME
    multi_labelling: ClassVar[Labelling | None] = Labelling.EVERY

    def __init_subclass__(cls, head: str | None = None) -> None:
        if head:
            HEADS[head] = cls

    def __post_init__(self) -> None:
        self.check()

    def shapes(self) -> list[Shape]:
        """Return the shape of each tensor, without the batch axis."""
        raise NotImplementedError

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        """Say how to read these tensors, or raise `TensorError`.

        `picture` is given to camera heads that clip before NMS: the image, in network pixels.
        """
        raise NotImplementedError

    @property
    def head_name(self) -> str:
        """The head, without the module that a user's own lies in."""
        return self.head.rpartition(':')[2]

    def extent(self) -> tuple[float, ...]:
        """Return (x1, y1, x2, y2) of what the network sees."""
        raise NotImplementedError

    def extent_in_words(self) -> str:
        raise NotImplementedError

    def remedies(self) -> dict[Fault, str]:
        """Say which setting or preset mends a fault, where this head has one."""
        return {}

    def without_spares(self, tensors: Sequence[Any]) -> Sequence[Any]:
        """Given more tensors than tensor_names, leave out those that the head has no use for."""
        return tensors

    def relabel(self, boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the labels to publish for the boxes that left NMS."""
        return labels

    def check(self) -> None:
        """Refuse values that are each valid, but do not go together."""
        self.require_count('class_names', range(1, MAX_CLASSES + 1), f'1 to {MAX_CLASSES}')
        self.require_count('tensor_names', range(1, MAX_TENSORS + 1), f'1 to {MAX_TENSORS}')
        count = len(self.tensor_names)
        if self.single_tensor:
            self.require_count('tensor_names', (1,), 'one')
        if len(set(self.tensor_names)) < count:
            raise SettingsError(f'tensor_names must differ; got {list(self.tensor_names)}')
        self.require_count('tensor_scales', (0, count), f'{count}, one for each tensor')
        self.require_count('tensor_zero_points', (0, count), f'{count}, one for each tensor')
        if self.multi_label and self.multi_labelling is None:
            raise SettingsError(f'multi_label must be false: {self.head} gives one class a box')
        for parameter in schema.declared(type(self)).values():
            for name in getattr(self, parameter.name) if parameter.per_class else ():
                if name not in self.class_names:
                    suggestion = schema.nearest(name, self.class_names)
                    raise SettingsError(f'{parameter.name}: no class {name!r}; {suggestion}')

    def require_count(self, name: str, counts: Sequence[int], what_fits: str) -> None:
        values = getattr(self, name)
        if len(values) not in counts:
            shown = f': {list(values)}' if 0 < len(values) <= 40 else ''
            raise SettingsError(f'{name} has {len(values)} values{shown}; it needs {what_fits}')

    def require_class_split(self, name: str) -> None:
        if sum(getattr(self, name)) != len(self.class_names):
            raise SettingsError(
                f'{name} is {list(getattr(self, name))}, but must add up to the '
                f'{len(self.class_names)} class_names'
            )

    def changed(self: Self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with other values, by plain or dotted name. Values may be text."""
        if changes.get('head', self.head) != self.head:
            raise SettingsError(f'head is {self.head}, and cannot become {changes["head"]!r}')
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return type(self)(**schema.merged(type(self), values, changes))

    def tuned(self: Self, changes: Mapping[str, Any]) -> Self:
        """Do as `changed`, but refuse another value for a fact of the model."""
        after = self.changed(changes)
        for name in changes:
            parameter = schema.parameter_named(type(self), name)
            is_same = getattr(after, parameter.name) == getattr(self, parameter.name)
            if not (parameter.tunable or is_same):
                raise SettingsError(
                    f'{name} is fixed at start-up, and so read-only; got {changes[name]!r}'
                )
        return after

    def flat(self) -> dict[str, Any]:
        """Return every ROS parameter's value, by dotted name."""
        return {parameter.name: parameter.value for parameter in schema.describe(self)}

    def tensor_shapes(self) -> dict[str, Shape]:
        return {name: (1, *shape) for name, shape in zip(self.tensor_names, self.shapes())}

    def what_fits(self) -> str:
        """Describe the model that these settings are for, to end an error message."""
        shapes = ', '.join(f'{name} {list(shape)}' for name, shape in self.tensor_shapes().items())
        return f'{self.head} with {len(self.class_names)} classes takes {shapes}'

    def dequantised(self, view: View) -> View:
        """Give an 8-bit tensor its scale and zero point."""
        if view.dtype.itemsize > 1:
            return view
        if not self.tensor_scales:
            raise TensorError(f'{view.name!r} is {view.dtype}, but tensor_scales is not set')
        position = self.tensor_names.index(view.name)
        zero_point = self.tensor_zero_points[position] if self.tensor_zero_points else 0
        return dataclasses.replace(view, scale=self.tensor_scales[position], zero_point=zero_point)

    def rules(self) -> Rules:
        """Return the tunables as the kernels take them."""
        scores = self.by_class(self.class_score_threshold, self.score_threshold)
        nms_group = Group.NUMBERED if self.class_nms_group else self.agnostic_group
        _, groups = np.unique(self.by_class(self.class_nms_group, -1), return_inverse=True)
        return Rules(
            score_thresholds=lowest_passing([scores], inclusive=self.inclusive),
            nms_thresholds=self.by_class(self.class_nms_threshold, self.nms_threshold),
            labelling=(self.multi_label and self.multi_labelling) or Labelling.BEST,
            nms_eta=self.nms_eta,
            nms_top_k=MAX_CANDIDATES if self.nms_top_k < 0 else self.nms_top_k,
            keep_top_k=MAX_CANDIDATES if self.keep_top_k < 0 else self.keep_top_k,
            cap_group=self.cap_group,
            nms_group=nms_group if self.class_agnostic else Group.CLASS,
            keep_group=self.keep_group,
            class_groups=groups.astype(np.int32),
        )

    def by_class(self, own: Mapping[str, Any], otherwise: Any) -> np.ndarray:
        return np.array([own.get(name, otherwise) for name in self.class_names], np.float32)
