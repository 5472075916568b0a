"""3D boxes from residuals against anchors, as SECOND and PointPillars encode them."""

from .boxes import Box3D
from .scalar import PI, YES, atan2, cos, exp, f32, floor, formula, sin, sqrt

# fmt: off


@formula
def residual_body(
    tx: f32, ty: f32, tz: f32, t_length: f32, t_width: f32, t_height: f32,
    x: f32, y: f32, z: f32, length: f32, width: f32, height: f32,
) -> tuple[f32, f32, f32, f32, f32, f32]:
    diagonal = sqrt(length * length + width * width)
    return (
        tx * diagonal + x, ty * diagonal + y, tz * height + z,
        exp(t_length) * length, exp(t_width) * width, exp(t_height) * height,
    )


@formula
def directed_residual_box(
    tx: f32, ty: f32, tz: f32, t_length: f32, t_width: f32, t_height: f32, t_yaw: f32,
    vx: f32, vy: f32,
    forward: f32, backward: f32,
    x: f32, y: f32, z: f32, length: f32, width: f32, height: f32, yaw: f32,
    has_direction: f32, dir_offset: f32, dir_limit_offset: f32,
) -> Box3D:
    """Decode a box whose yaw is known up to a half turn, which two direction logits settle."""
    x, y, z, length, width, height = residual_body(
        tx, ty, tz, t_length, t_width, t_height, x, y, z, length, width, height
    )
    yaw = yaw + t_yaw
    if has_direction:
        turned = yaw - dir_offset
        yaw = turned - floor(turned / PI + dir_limit_offset) * PI + dir_offset
        if backward > forward:
            yaw = yaw + PI
    return x, y, z, length, width, height, yaw, vx, vy, YES


@formula
def sincos_residual_box(
    tx: f32, ty: f32, tz: f32, t_length: f32, t_width: f32, t_height: f32, t_cos: f32, t_sin: f32,
    vx: f32, vy: f32,
    x: f32, y: f32, z: f32, length: f32, width: f32, height: f32, yaw: f32,
) -> Box3D:
    x, y, z, length, width, height = residual_body(
        tx, ty, tz, t_length, t_width, t_height, x, y, z, length, width, height
    )
    return x, y, z, length, width, height, atan2(t_sin + sin(yaw), t_cos + cos(yaw)), vx, vy, YES
