"""Writing each of the lidar's outputs, for quiet and for crowded frames."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from autoware_perception_msgs import msg as autoware
from rclpy.serialization import serialize_message

from benchmarks.options import Options
from benchmarks.table import Row, faster
from benchmarks.timing import race
from detpost_ros.core import Detections, Postprocessor
from detpost_ros.core.synthetic import planted_frame
from detpost_ros.messages.cdr import Header
from detpost_ros.messages.outputs import outputs_of

OBJECTS = (10, 300)


def rows(options: Options) -> Iterator[Row]:
    for objects in OBJECTS:
        if options.wants(what := f'writing {objects} simulated objects'):
            yield from _outputs(what, objects, options)


def _outputs(what: str, objects: int, options: Options) -> Iterator[Row]:
    post, header = Postprocessor.from_config('centerpoint_nuscenes'), Header(1, 0, 'lidar')
    found = [post(planted_frame(post.settings, objects, options.seed + turn)) for turn in range(4)]
    for topic, output in outputs_of(post.settings, post.box_format).items():
        rivals: dict[str, Callable[[Detections], bytes]] = {'ours': partial(output.write, header)}
        if topic == 'objects':
            rivals['message objects'] = _plain_objects
        timings = race(rivals, found, options.seconds)
        ours = timings.pop('ours')
        medians = {name: timing.median for name, timing in timings.items()}
        goals = [faster(2, median) for median in medians.values()]
        yield Row(f'{what}, `{topic}`', ours.median, ours.p99, medians, goals=goals)


def _plain_objects(found: Detections) -> bytes:
    assert found.velocities is not None
    message = autoware.DetectedObjects()
    columns = (found.boxes, found.velocities, found.scores, found.labels)
    for box, (vx, vy), score, label in zip(*(column.tolist() for column in columns)):
        each = autoware.DetectedObject(existence_probability=score)
        each.classification.append(autoware.ObjectClassification(label=label, probability=1.0))
        pose, size = each.kinematics.pose_with_covariance.pose, each.shape.dimensions
        pose.position.x, pose.position.y, pose.position.z, size.x, size.y, size.z, yaw = box
        pose.orientation.z, pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
        speed = each.kinematics.twist_with_covariance.twist.linear
        cos, sin = math.cos(yaw), math.sin(yaw)
        speed.x, speed.y = cos * vx + sin * vy, cos * vy - sin * vx
        message.objects.append(each)
    return serialize_message(message)
