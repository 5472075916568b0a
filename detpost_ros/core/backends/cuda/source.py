"""Whole CUDA programs, put together from the `.cu` files and the formulas."""

from functools import cache

from detpost_ros.core.box_format import BoxFormat
from detpost_ros.core.formulas import overlap, scalar, score
from detpost_ros.core.plan import Counter, Decoder, Group, Labelling, arity
from detpost_ros.core.views import Kind

from .records import CONSTANTS, KERNELS, STRUCTS
from .translate import Translation

_FORMULAS = (
    *(scalar.cos, scalar.sin, scalar.larger),
    *(score.activate, score.joint_score, score.ground_distance),
    *(overlap.upright_iou, overlap.rotated_iou, overlap.footprint_bounds, overlap.decayed),
    overlap.is_nearer,
)
_HEADERS = ('records.cuh', 'job.cuh', 'tensors.cuh', 'lists.cuh', 'shapes.cuh', 'rows.cuh')


@cache
def build_common_program() -> str:
    """Return the kernels that all heads share."""
    files = 'scores.cuh', 'select.cu', 'top_k.cu', 'list.cu', 'iou.cu'
    return _join_program(_translate_formulas(), '', *files)


@cache
def build_decoder_program(decoder: Decoder, box_format: BoxFormat) -> str:
    """Return the kernels that have a head's formula compiled in."""
    translation = _translate_formulas()
    runs, scalars, box_width = arity(decoder)
    arguments = ', '.join(
        [f'get_run(all, {position})' for position in range(runs)]
        + [f'scalars[{position}]' for position in range(scalars)]
    )
    binding = (
        f'constexpr int NUM_RUNS = {runs}, NUM_SCALARS = {scalars}, BOX_WIDTH = {box_width};\n'
        f'constexpr BoxFormat BOX_FORMAT = {box_format.name};\n'
        'template <class Runs> __device__ inline floats<BOX_WIDTH + 1>\n'
        'run_decoder(const Runs& all, const float* scalars) {\n'
        f'    return formulas::{translation.add(decoder)}({arguments});\n'
        '}'
    )
    return _join_program(translation, binding, 'decode.cu', 'overlaps.cu', 'suppress.cu')


def _join_program(translation: Translation, binding: str, *files: str) -> str:
    parts = [f'#define {name} {value}u' for name, value in CONSTANTS.items()]
    for enum in (BoxFormat, Counter, Group, Kind, Labelling):
        members = ', '.join(f'{member.name} = {member.value}' for member in enum)
        parts.append(f'enum {enum.__name__} {{ {members} }};')
    parts += [translation.source(), binding]
    parts += [f'#line 1 "{name}"\n{(KERNELS / name).read_text()}' for name in (*_HEADERS, *files)]
    for name, struct in STRUCTS.items():
        parts.append(f'static_assert(sizeof({name}) == {struct.itemsize}, "see records.py");')
    return '\n'.join(parts)


def _translate_formulas() -> Translation:
    # The kernels call these by name, so they come before any decoder could take one.
    translation = Translation()
    for formula in _FORMULAS:
        translation.add(formula)
    return translation
