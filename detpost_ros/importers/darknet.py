"""Darknet's `.cfg` files."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from detpost_ros.core.texts import read_lines

from .draft import Draft

_OTHER_HEADS = ('region', 'detection', 'gaussian_yolo')
_STRIDED = ('convolutional', 'conv', 'maxpool', 'max', 'local_avgpool', 'reorg', 'reorg3d')


@dataclass
class _Section:
    kind: str
    line: int
    options: dict[str, str] = field(default_factory=dict)

    def numbers(self, key: str, default: str = '') -> list[float]:
        text = self.options.get(key, default)
        try:
            return [float(word) for word in text.rstrip(', \t').split(',')]
        except ValueError:
            cause = f'has {key}={text}, not numbers with commas between' if text else f'lacks {key}'
            raise ValueError(f'the [{self.kind}] of line {self.line} {cause}') from None

    def number(self, key: str, default: str = '') -> float:
        first, *others = self.numbers(key, default)
        if others:
            raise ValueError(
                f'the [{self.kind}] of line {self.line} has {key}={self.options[key]}; it takes '
                'one number, and decimals take a point'
            )
        return first


def read(draft: Draft, path: Path) -> None:
    net, *layers = _sections(path)
    for layer in layers:
        if layer.kind in _OTHER_HEADS:
            raise ValueError(
                f'line {layer.line}: only [yolo] heads can be read, not [{layer.kind}]'
            )
    places = [place for place, layer in enumerate(layers) if layer.kind == 'yolo']
    if not places:
        raise ValueError('it has no [yolo] section')
    heads, all_strides = [layers[place] for place in places], _strides(layers)
    strides, anchors = [all_strides[place] for place in places], [*map(_anchors, heads)]
    draft.start(
        'yolov3',
        f'a Darknet model with {len(heads)} [yolo] sections',
        input_size=[net.number('height'), net.number('width')],
        resize='letterbox' if net.number('letter_box', '0') else 'stretch',
        strides=strides,
        anchors=[side for own in anchors for side in own],
        scale_x_y=[head.number('scale_x_y', '1') for head in heads],
    )
    if len({*map(len, anchors)}) > 1:
        draft.values['anchors_per_level'] = [len(own) // 2 for own in anchors]
    if len({*draft.values['scale_x_y']}) == 1:
        del draft.values['scale_x_y'][1:]
    if _shared(heads, 'new_coords', '0'):
        is_activated = layers[places[0] - 1].options.get('activation') == 'logistic'
        draft.values |= {'encoding': 'v5', 'logits': not is_activated}
    draft.name_classes(int(_shared(heads, 'classes', '20')))
    names = [
        f'stride{stride:g}' + f'_{level}' * (stride in strides[:level])
        for level, stride in enumerate(strides)
    ]
    draft.assume('tensor_names', 'the inputs of the [yolo] sections, in their order', names)


def _sections(path: Path) -> list[_Section]:
    sections: list[_Section] = []
    # Only a comment can hold other characters than ASCII's.
    for number, whole in enumerate(read_lines(path, errors='replace'), 1):
        line = whole.partition('#')[0].partition(';')[0].strip()
        key, equals, value = line.partition('=')
        if line.startswith('['):
            sections.append(_Section(line.strip('[] \t').lower(), number))
        elif sections and equals:
            sections[-1].options.setdefault(key.strip(), value.strip())  # Darknet takes the first
        elif line:
            raise ValueError(f'line {number} is neither a [section] nor key=value within one')
    if not sections or sections[0].kind not in ('net', 'network'):
        raise ValueError('it does not start with [net]')
    return sections


def _strides(layers: list[_Section]) -> list[float]:
    """Follow the network, and return the input pixels along a cell of each layer's output."""
    strides: list[float] = []
    for layer in layers:
        stride = strides[-1] if strides else 1.0
        if layer.kind in _STRIDED:
            stride *= layer.number('stride', '1')
        elif layer.kind == 'upsample':
            stride /= layer.number('stride', '2')
        elif layer.kind in ('route', 'scale_channels'):
            source = int(layer.numbers('layers' if layer.kind == 'route' else 'from')[0])
            if not -len(strides) <= source < len(strides):
                raise ValueError(f'the [{layer.kind}] of line {layer.line} names no earlier layer')
            stride = strides[source]
        strides.append(stride)
    return strides


def _anchors(head: _Section) -> list[float]:
    sides = head.numbers('anchors')
    mask = head.numbers('mask') if 'mask' in head.options else range(len(sides) // 2)
    if len(sides) % 2 or not all(0 <= 2 * pick < len(sides) for pick in mask):
        raise ValueError(
            f'the [yolo] of line {head.line} has {len(sides)} values in anchors, which is not a '
            'width and a height for each of its mask'
        )
    return [sides[2 * int(pick) + axis] for pick in mask for axis in (0, 1)]


def _shared(heads: list[_Section], key: str, default: str) -> float:
    values = [head.number(key, default) for head in heads]
    if len({*values}) > 1:
        raise ValueError(
            f'the [yolo] sections differ in {key}: {", ".join(f"{v:g}" for v in values)}'
        )
    return values[0]
