"""What the core raises."""

from enum import IntEnum


class SettingsError(ValueError):
    """A setting or a config file is wrong."""


class CoupledSettingsError(SettingsError):
    """Settings that must change together do not match."""


class TensorError(ValueError):
    """A frame does not fit the settings, or holds nothing usable."""


class MisreadError(TensorError):
    """A frame's values show that they mean something else than the settings say."""


class FloorError(SettingsError, TensorError):
    """A threshold asks for scores that candidates do not hold."""

    def __init__(self, threshold: float, floor: float) -> None:
        super().__init__(threshold, floor)

    def __str__(self) -> str:
        return (
            'a score threshold of {:.6g} is under the floor of the candidates, {:.6g}: raise it, '
            'or make them with a lower candidate_min_score'.format(*self.args)
        )


class BackendError(RuntimeError):
    """A back end cannot start, or failed while it ran."""


class Fault(IntEnum):
    """What can be wrong with the values of a frame that has the right shapes."""

    NONE = 0
    # Of the engine.
    BLANK = 1  # the sample is all zeros, as a dead engine's is; the rest of the frame will tell
    DEAD_SEGMENT = 2
    NAN_SEGMENT = 3
    # Of the config.
    NOT_LOGITS = 4
    NOT_PROBABILITIES = 5
    UNIT_BOXES = 6
    NO_SIZE = 7
    OUTSIDE = 8
    HUGE = 9
    UNDECODED = 10
    INVERTED = 11
