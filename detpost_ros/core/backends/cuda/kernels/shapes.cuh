// Boxes in the form in which they are compared.

__device__ inline Shape make_rotated_shape(float x, float y, float length, float width, float yaw) {
    const float cos = formulas::cos(yaw), sin = formulas::sin(yaw);
    const floats<4> bounds = formulas::footprint_bounds(x, y, length, width, cos, sin);
    return {bounds.at[0], bounds.at[1], bounds.at[2], bounds.at[3], x, y, length, width, cos, sin};
}

__device__ inline float compute_rotated_iou(const Shape& a, const Shape& b) {
    return formulas::rotated_iou(
        a.x, a.y, a.length, a.width, a.cos, a.sin, b.x, b.y, b.length, b.width, b.cos, b.sin
    );
}
