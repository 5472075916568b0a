"""The size of the source images, from `camera_info` or from the setting."""

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo

from detpost_ros.core.bounded_cache import BoundedCache
from detpost_ros.core.camera import CameraSettings
from detpost_ros.messages.camera_info import CAMERA_INFO, ImageSizes
from detpost_ros.messages.cdr import Header, MessageError, typestore
from detpost_ros.nodes.health import Health, Level

_QUEUE = 64
# This hears every publisher, but not what one has latched.
_ANY = QoSProfile(depth=_QUEUE, reliability=ReliabilityPolicy.BEST_EFFORT)
_LATCHED = QoSProfile(depth=_QUEUE, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class CameraInfoInput:
    def __init__(self, node: Node, sizes: ImageSizes, health: Health, prefix: str) -> None:
        self._node, self._sizes, self._health = node, sizes, health
        self._topic = node.resolve_topic_name(f'{prefix}camera_info')
        self.waiting = (
            f'waiting for {self._topic}, or for the parameter image_size: [height, width]'
        )
        self._logged: BoundedCache[tuple, None] = BoundedCache(_QUEUE)
        self._group = MutuallyExclusiveCallbackGroup()
        self._subscriptions: list[Subscription] = []
        self._subscribe(_ANY)
        self.look_for_latched()
        typestore().get_msgdef(CAMERA_INFO)  # generates its parser now, not on a frame

    def size_of(self, header: Header, settings: CameraSettings) -> tuple[int, ...]:
        """Return a frame's image size, or () for none. Raises `SettingsError` for a bad one."""
        size, source, doubt = self._sizes.of(header, settings.image_size)
        if doubt:
            self._health.fault('image size', Level.WARN, doubt)
        if size and (source, size) not in self._logged:
            transform = settings.image_transform(size)
            self._logged.store_entry((source, size), None)
            self._node.get_logger().info(f'by {source}, {transform} ({settings.resize})')
        return size

    def look_for_latched(self) -> None:
        """Subscribe once more if a publisher has said its one word already."""
        if len(self._subscriptions) == 1 and any(
            publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
            and publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE
            for publisher in self._node.get_publishers_info_by_topic(self._topic)
        ):
            self._subscribe(_LATCHED)

    def destroy(self) -> None:
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    def _subscribe(self, qos: QoSProfile) -> None:
        self._subscriptions.append(
            self._node.create_subscription(
                CameraInfo, self._topic, self._on_info, qos, callback_group=self._group, raw=True
            )
        )

    def _on_info(self, raw: bytes) -> None:
        try:
            self._sizes.add(raw)
        except MessageError as error:
            self._health.fault('camera_info', Level.WARN, str(error))
