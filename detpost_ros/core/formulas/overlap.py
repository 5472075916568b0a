"""Intersection over union, of upright and of rotated boxes."""

from .scalar import clamp, f32, formula, larger, smaller

# fmt: off


@formula
def upright_iou(
    ax1: f32, ay1: f32, ax2: f32, ay2: f32,
    bx1: f32, by1: f32, bx2: f32, by2: f32,
    pixel_offset: f32,
) -> f32:
    width = smaller(ax2, bx2) - larger(ax1, bx1) + pixel_offset
    height = smaller(ay2, by2) - larger(ay1, by1) + pixel_offset
    shared = larger(width, f32(0)) * larger(height, f32(0))
    area_a = (ax2 - ax1 + pixel_offset) * (ay2 - ay1 + pixel_offset)
    area_b = (bx2 - bx1 + pixel_offset) * (by2 - by1 + pixel_offset)
    return shared / (area_a + area_b - shared) if shared > f32(0) else f32(0)


@formula
def rotated_iou(
    ax: f32, ay: f32, a_length: f32, a_width: f32, a_cos: f32, a_sin: f32,
    bx: f32, by: f32, b_length: f32, b_width: f32, b_cos: f32, b_sin: f32,
) -> f32:
    """Return the IoU of two footprints, each given with the cosine and sine of its yaw.

    In a's frame, the shared area is the integral of clamp(x) d clamp(y) round b's edges. That
    needs no list of vertices, and is continuous where edges coincide. Pass the candidate as a.
    """
    if not smaller(smaller(a_length, a_width), smaller(b_length, b_width)) > f32(0):
        return f32(0)
    x = a_cos * (bx - ax) + a_sin * (by - ay)
    y = a_cos * (by - ay) - a_sin * (bx - ax)
    cos = a_cos * b_cos + a_sin * b_sin
    sin = a_cos * b_sin - a_sin * b_cos
    half_x, half_y = f32(0.5) * a_length, f32(0.5) * a_width
    half_u, half_v = f32(0.5) * b_length, f32(0.5) * b_width

    # A separating axis gives an exact 0, where the integral would leave its rounding.
    if (
        abs(x) >= half_x + abs(cos) * half_u + abs(sin) * half_v
        or abs(y) >= half_y + abs(sin) * half_u + abs(cos) * half_v
        or abs(cos * x + sin * y) >= half_u + abs(cos) * half_x + abs(sin) * half_y
        or abs(cos * y - sin * x) >= half_v + abs(sin) * half_x + abs(cos) * half_y
    ):
        return f32(0)

    ux, uy = cos * half_u, sin * half_u
    vx, vy = -sin * half_v, cos * half_v
    x0, y0 = x + ux + vx, y + uy + vy
    x1, y1 = x - ux + vx, y - uy + vy
    x2, y2 = x - ux - vx, y - uy - vy
    x3, y3 = x + ux - vx, y + uy - vy
    shared = (
        edge_integral(x0, y0, x1, y1, half_x, half_y)
        + edge_integral(x1, y1, x2, y2, half_x, half_y)
        + edge_integral(x2, y2, x3, y3, half_x, half_y)
        + edge_integral(x3, y3, x0, y0, half_x, half_y)
    )
    return clamp(shared / (a_length * a_width + b_length * b_width - shared), f32(0), f32(1))


# fmt: on


# These two compute first and choose last: a branch would be mispredicted half the time.


@formula
def edge_integral(x0: f32, y0: f32, x1: f32, y1: f32, half_x: f32, half_y: f32) -> f32:
    """Integrate clamp(x) d clamp(y) along one edge, clamping to a box centred on the origin."""
    enter_y, leave_y = clamp(y0, -half_y, half_y), clamp(y1, -half_y, half_y)
    rise = y1 - y0 if enter_y != leave_y else f32(1)
    enter_x = x0 + (x1 - x0) * ((enter_y - y0) / rise)
    leave_x = x0 + (x1 - x0) * ((leave_y - y0) / rise)
    return mean_clamped(enter_x, leave_x, half_x) * (leave_y - enter_y)


@formula
def mean_clamped(a: f32, b: f32, half: f32) -> f32:
    """Return the mean of clamp(x, -half, half) between a and b."""
    low, high = smaller(a, b), larger(a, b)
    inner_low, inner_high = clamp(low, -half, half), clamp(high, -half, half)
    below = inner_low * (inner_low - low)
    inside = f32(0.5) * (inner_low + inner_high) * (inner_high - inner_low)
    above = inner_high * (high - inner_high)
    mean = (below + inside + above) / larger(high - low, f32(1e-30))
    return clamp(mean, inner_low, inner_high)


@formula
def footprint_bounds(
    x: f32, y: f32, length: f32, width: f32, cos: f32, sin: f32
) -> tuple[f32, f32, f32, f32]:
    """Return an upright box round a footprint, a little large so that rounding hides nothing."""
    reach_x = f32(0.5001) * (abs(cos) * length + abs(sin) * width)
    reach_y = f32(0.5001) * (abs(sin) * length + abs(cos) * width)
    return x - reach_x, y - reach_y, x + reach_x, y + reach_y


@formula
def decayed(threshold: f32, eta: f32, survivors: f32) -> f32:
    """Return the threshold of adaptive NMS once a group has so many survivors."""
    while eta < f32(1) and threshold > f32(0.5) and survivors > f32(0):
        threshold = threshold * eta
        survivors = survivors - f32(1)
    return threshold


@formula
def is_nearer(x: f32, y: f32, distance: f32) -> f32:
    """Tell whether an offset on the ground is shorter than a distance."""
    return f32(1) if x * x + y * y < distance * distance else f32(0)
