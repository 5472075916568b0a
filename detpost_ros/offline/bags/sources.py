"""Which of a bag's topics a job's frames are on."""

from typing import NamedTuple

from detpost_ros.core import Postprocessor
from detpost_ros.core.camera import CameraSettings
from detpost_ros.messages.camera_info import CAMERA_INFO
from detpost_ros.messages.tensors import TENSOR_TYPES

from ..errors import InputError, listing
from .bag import Bag, namespace
from .cameras import info_topic
from .namespaces import owner
from .recording import Job
from .tensor_topics import TensorTopics, tensor_holders, topics_per_tensor

# Recorders lose large messages first. With fewer frames than this share, candidates serve better.
_WHOLE_ENOUGH = 0.9


class Sources(NamedTuple):
    read: list[TensorTopics]  # a camera can have its own beside a batch, or none
    unread: list[TensorTopics]  # the same frames in their other form
    misfits: dict[str, str]  # why a batch beside the cameras' own topics is not read


def find_sources(bag: Bag, job: Job, post: Postprocessor) -> Sources:
    """Take the named topic, or else the only one with tensors, or those that fit the model."""
    if job.topic is not None:
        return Sources(_named(bag, job, job.topic, post), [], {})
    offered = _offered(bag, job, post)
    if not (offered or job.cameras):
        topics = listing(f'{topic} ({kind})' for topic, kind in sorted(bag.types.items()))
        raise InputError(f'{bag.path} has no tensor topic; its topics are: {topics}')
    owned = [topic for topic in tensor_holders(bag) if owner(topic, job.cameras)]
    if len(offered) == 1 and not owned:
        return Sources(offered, [], {})  # if it does not fit, its frames will say why

    misfits = {one.base: one.misfit(post) for one in offered}
    # What a camera's node would read is never passed over in silence.
    inputs = f'/{job.camera}/tensors', f'/{job.camera}/candidates'
    fitting = [one for one in offered if not misfits[one.base] or one.base.endswith(inputs)]
    if not fitting and offered and not owned:
        causes = '. '.join(f'{base}: {cause}' for base, cause in list(misfits.items())[:3])
        raise InputError(
            f'{bag.path} has several tensor topics ({listing(misfits)}), and none of them fit the '
            f'config; choose with --topic. {causes}'
        )
    made = [one for one in fitting if one.base.endswith('/candidates')]
    whole = [one for one in fitting if one not in made]
    is_one_sensor = len({home_of(job, one) for one in fitting}) <= 1
    if not is_one_sensor or len(made) > 1 or len({one.slot for one in whole}) < len(whole):
        raise InputError(
            f'{bag.path} has several tensor topics ({listing(one.base for one in fitting)}), and '
            'all of these fit the config; choose with --topic'
        )
    batches = {f'{namespace(namespace(topic))}/tensors' for topic in owned}
    passed_over = {base: cause for base, cause in misfits.items() if cause and base in batches}
    if made and (
        sum(one.count for one in whole) < _WHOLE_ENOUGH * made[0].count
        or _lacks_size(bag, job, home_of(job, made[0]))
    ):
        return Sources(made, whole, passed_over)
    return Sources(whole, made, passed_over)


def home_of(job: Job, source: TensorTopics) -> str:
    """Return the namespace of the sensor's other topics."""
    return namespace(source.base) + f'/{job.name}' * bool(source.slot)


def _lacks_size(bag: Bag, job: Job, home: str) -> bool:
    topics = [*bag.topics_of(CAMERA_INFO), *job.camera_infos]
    return isinstance(job.settings, CameraSettings) and not (
        job.settings.image_size or info_topic(job, home, set(topics))
    )


def _named(bag: Bag, job: Job, topic: str, post: Postprocessor) -> list[TensorTopics]:
    if not topics_per_tensor(bag, topic, post.settings):
        if job.cameras and topic not in bag.types:
            return []
        bag.require(topic, TENSOR_TYPES)
    source = _source(bag, job, topic, post)
    # With one camera chosen, a topic of any name can hold its frames alone.
    if source.slot and job.is_alone and source.misfit(post):
        single = TensorTopics(bag, topic, post.settings)
        return [source if single.misfit(post) else single]
    return [source]


def _offered(bag: Bag, job: Job, post: Postprocessor) -> list[TensorTopics]:
    """Return all that may hold tensors, but for what lies under another's name."""
    holders = tensor_holders(bag)
    folders = sorted({namespace(topic) for topic in holders})
    joined = {base: topics_per_tensor(bag, base, post.settings) for base in folders}
    parts = {part for names in joined.values() for part in names}
    bases = [base for base in joined if joined[base]] + sorted(set(holders) - parts)
    if job.cameras:
        bases = [base for base in bases if owner(base, job.cameras) in (None, job.name)]
    else:
        bases = [base for base in bases if job.name and owner(base, [job.name])] or bases
    return [_source(bag, job, base, post) for base in bases]


def _source(bag: Bag, job: Job, base: str, post: Postprocessor) -> TensorTopics:
    is_batch = job.cameras and not owner(base, job.cameras)
    slot = (job.cameras.index(job.name), len(job.cameras)) if is_batch else None
    return TensorTopics(bag, base, post.settings, slot)
