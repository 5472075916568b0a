"""Box decoders that several heads and operators share.

A decoder returns a box of its plan's `BoxFormat`, then its trust in it: NO drops the box, and
less than YES lets `Rules.trust_thresholds` drop it.
"""

from .scalar import NO, YES, clamp, exp, f32, floor, formula, smaller

Box2D = tuple[f32, f32, f32, f32, f32]
RotatedBox2D = tuple[f32, f32, f32, f32, f32, f32]
Box3D = tuple[f32, f32, f32, f32, f32, f32, f32, f32, f32, f32]

MAX_LOG_SCALE = f32(4.135166556742356)  # ln(1000 / 16), since Detectron

# fmt: off


@formula
def corner_box(x1: f32, y1: f32, x2: f32, y2: f32) -> Box2D:
    return x1, y1, x2, y2, YES


@formula
def centre_box(x: f32, y: f32, width: f32, height: f32) -> Box2D:
    half_width, half_height = f32(0.5) * width, f32(0.5) * height
    return x - half_width, y - half_height, x + half_width, y + half_height, YES


@formula
def decoded_box(
    x: f32, y: f32, z: f32, length: f32, width: f32, height: f32, yaw: f32, vx: f32, vy: f32
) -> Box3D:
    return x, y, z, length, width, height, yaw, vx, vy, YES


@formula
def rotated_box(x: f32, y: f32, width: f32, height: f32, angle: f32) -> RotatedBox2D:
    return x, y, width, height, angle, YES


@formula
def scaled_corner_box(x1: f32, y1: f32, x2: f32, y2: f32, x_unit: f32, y_unit: f32) -> Box2D:
    return x1 * x_unit, y1 * y_unit, x2 * x_unit, y2 * y_unit, YES


@formula
def scaled_centre_box(x: f32, y: f32, width: f32, height: f32, x_unit: f32, y_unit: f32) -> Box2D:
    return centre_box(x * x_unit, y * y_unit, width * x_unit, height * y_unit)


@formula
def scaled_rotated_box(
    x: f32, y: f32, width: f32, height: f32, angle: f32, x_unit: f32, y_unit: f32
) -> RotatedBox2D:
    return x * x_unit, y * y_unit, width * x_unit, height * y_unit, angle, YES


@formula
def shifted_span(
    shift: f32, log_scale: f32, low: f32, high: f32, pixel_offset: f32
) -> tuple[f32, f32]:
    """Move and scale an anchor along one axis, as R-CNN and its descendants do."""
    size = high - low + pixel_offset
    centre = shift * size + (low + f32(0.5) * size)
    half = f32(0.5) * (exp(log_scale) * size)
    return centre - half, centre + half - pixel_offset


@formula
def proposal_span(
    shift: f32, log_scale: f32, low: f32, high: f32, image: f32, min_size: f32, pixel_offset: f32
) -> tuple[f32, f32, f32]:
    capped = smaller(log_scale, MAX_LOG_SCALE)
    low, high = shifted_span(shift, capped, low, high, pixel_offset)
    last = floor(image) - pixel_offset
    low, high = clamp(low, f32(0), last), clamp(high, f32(0), last)
    size = high - low + pixel_offset
    return low, high, YES if size >= min_size and low + f32(0.5) * size < image else NO


@formula
def proposal_box(
    dx: f32, dy: f32, dw: f32, dh: f32,
    x1: f32, y1: f32, x2: f32, y2: f32,
    cell_x: f32, cell_y: f32,
    image_height: f32, image_width: f32, image_scale: f32,
    min_size: f32, pixel_offset: f32,
) -> Box2D:
    """Decode, clip and filter a region proposal as Caffe2's GenerateProposals does."""
    least = min_size * image_scale
    x1, x2, wide = proposal_span(dx, dw, x1 + cell_x, x2 + cell_x, image_width, least, pixel_offset)
    y1, y2, tall = proposal_span(
        dy, dh, y1 + cell_y, y2 + cell_y, image_height, least, pixel_offset
    )
    return x1, y1, x2, y2, wide * tall
