"""The topics of a camera, or of a named `DetectionPublisher`: those under `NAME/`."""

from collections.abc import Collection, Iterable

from .bag import absolute, namespace

PLACEHOLDER = '{camera}'  # in a topic or a path, for each camera's name


def under(name: str, topic: str) -> str:
    """Return /ns/NAME/leaf for /ns/leaf, or the topic with its placeholder filled in."""
    if PLACEHOLDER in topic:
        return topic.replace(PLACEHOLDER, name)
    return f'{namespace(topic)}/{name}/{topic.rpartition("/")[2]}' if name else topic


def owner(topic: str, names: Iterable[str]) -> str | None:
    """Return the name that a topic lies under; the innermost, if several."""
    known = set(names)
    return next((part for part in reversed(topic.split('/')[:-1]) if part in known), None)


def own_topic(given: str, name: str, topics: Collection[str]) -> str:
    """Return what the user's topic means for a name: itself if it is there, or else the name's."""
    given = absolute(given)
    if given in topics:
        return given
    own = under(name, given)
    # A node's namespace may go unsaid, since a camera's name already narrows the choice.
    longer = [topic for topic in topics if name and topic.endswith(own)]
    return longer[0] if len(longer) == 1 else own


def names_under(given: str, topics: Iterable[str]) -> list[str]:
    """Return the names for which `under` gives one of these topics."""
    before, _, after = under(PLACEHOLDER, absolute(given)).partition(PLACEHOLDER)
    fitting = (topic for topic in topics if topic.startswith(before) and topic.endswith(after))
    names = (topic[len(before) : len(topic) - len(after)] for topic in fitting)
    return sorted(name for name in names if name.isidentifier())
