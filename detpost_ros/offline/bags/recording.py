"""What to take from a bag, and what is kept of it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from detpost_ros.core import BoxFormat, Detections, Settings
from detpost_ros.core.candidates import Opened
from detpost_ros.messages.cdr import Header

from ..ground_truth import Labels
from ..ground_truth.transforms import Tree
from .info import Info
from .stretch import Stretch
from .wanted import Wanted

# By topic, the stamp and the bytes of each camera_info that gives a camera a new size.
CameraInfos = dict[str, list[tuple[int, bytes]]]


@dataclass(frozen=True)
class Job:
    """What to take for one sensor. Several cameras have a job each."""

    settings: Settings | None = None
    topic: str | None = None
    camera_info: str | None = None
    skip_bad_frames: bool = False
    salvage: bool = False
    stretch: Stretch = field(default_factory=Stretch)
    name: str = ''  # of the camera or DetectionPublisher
    cameras: tuple[str, ...] = ()  # all that its node serves, in the order of a batch
    shared: Settings | None = None  # that node's own settings
    is_alone: bool = True  # no other camera is read
    detections: str | None = None  # read this topic, instead of decoding tensors
    truth: str | None = None
    curve_floor: float | None = None  # also keep the detections from this score up
    search_floor: float | None = None  # also keep the candidates from this score up
    wanted: Wanted | None = None  # decode only these frames, or those that the bag has labels for
    camera_infos: CameraInfos = field(default_factory=dict)  # those of other bags
    takes_frames: bool = True
    keeps_camera_infos: bool = False

    @property
    def camera(self) -> str:
        """Its name, if it is one of a node's `cameras`."""
        return self.name if self.cameras else ''

    @property
    def names(self) -> set[str]:
        """What its camera may be called in a bag: its name, or any part of its topics."""
        topics = filter(None, (self.topic, self.detections, self.truth))
        return {self.name}.union(*(topic.split('/') for topic in topics))


@dataclass(slots=True)
class Frame:
    header: Header
    time: int  # when its last message was recorded
    found: Detections
    image_size: tuple[int, ...] | None = None
    loose: Detections | None = None  # at the job's `curve_floor`
    candidates: Opened | None = None  # from its `search_floor` up, or from their own
    info: Info | None = None

    @property
    def name(self) -> str | None:
        return self.info.get('name') if self.info else None


@dataclass
class Topic:
    """What a topic of detections or labels says about itself."""

    box_format: BoxFormat  # a 2D array's boxes are kept as rotated ones even if this is upright
    class_ids: list[str] = field(default_factory=list)  # as they came; labels index this
    class_names: list[str] | None = None  # from its label_info
    is_autowares: bool = False  # its class_ids are the names of Autoware's labels


@dataclass
class Recording:
    path: Path
    types: dict[str, str]
    topic: str = ''  # that the frames are from; empty if this bag has none
    camera: str = ''  # of a node's `cameras`; a bag gives a recording for each
    floor: float | None = None  # the highest of its frames', if they are candidates
    span: range | None = None  # the stamps that the job's stretch holds
    settings: Settings | None = None  # with the bag's 8-bit scales
    frames: list[Frame] = field(default_factory=list)
    unread: int = 0  # further frames, which nobody wanted
    stamps: list[int] = field(default_factory=list)  # of the frames that were seen, wanted or not
    names: list[str] = field(default_factory=list)  # of all frames
    truth: list[Labels] = field(default_factory=list)
    arrays: dict[str, Topic] = field(default_factory=dict)  # the detection topics that were read
    transforms: Tree = field(default_factory=dict)
    camera_infos: CameraInfos = field(default_factory=dict)
    info: Info = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def count(self) -> int:
        return len(self.frames) + self.unread

    @property
    def key(self) -> tuple[Path, str]:
        return self.path, self.camera

    def earlier_by(self, offset: int) -> 'Recording':
        """Return a copy whose frames have the stamps of the scans or images behind them."""
        if not offset:
            return self
        frames = [
            replace(frame, header=Header.at(frame.header.stamp - offset, frame.header.frame_id))
            for frame in self.frames
        ]
        stamps = [stamp - offset for stamp in self.stamps]
        span = self.span and range(self.span.start - offset, self.span.stop - offset)
        return replace(self, frames=frames, stamps=stamps, span=span)
