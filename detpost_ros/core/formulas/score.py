"""From stored values to scores, and back."""

from .scalar import exp, f32, formula, log, smaller, sqrt

LOWEST = f32('-inf')


@formula
def sigmoid(x: f32) -> f32:
    return f32(1) / (f32(1) + exp(-x))


@formula
def activate(value: f32, is_logit: f32) -> f32:
    return sigmoid(value) if is_logit else value


@formula
def joint_score(objectness: f32, probability: f32) -> f32:
    """Never exceed the objectness, so that a low one rules an anchor out unread."""
    return objectness * smaller(probability, f32(1))


@formula
def value_floor(score: f32, is_logit: f32) -> f32:
    """Return a bound that every value which activates to `score` or more reaches.

    It is a little low, for the rounding here and in a product with objectness: the score itself
    decides at the boundary.
    """
    low = score * f32(0.999998) if score > f32(0) else score
    if not is_logit:
        return low
    if low < f32(1e-37):
        return LOWEST
    low = smaller(low, f32(0.999998))
    return log(low / (f32(1) - low)) - f32(1e-4)


@formula
def ground_distance(x: f32, y: f32) -> f32:
    return sqrt(x * x + y * y)
