"""Networks without metadata, known by the names and shapes of their inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence

from detpost_ros.core import load_settings
from detpost_ros.core.candidates import HEADER
from detpost_ros.core.fitting import fitting_presets

from . import output_lone, output_maps, output_tables
from .draft import Draft
from .network import Network, take_tensors
from .ultralytics import size_of

USUAL_SIZE = (640, 640)


def describe(draft: Draft, network: Network, names: Sequence[str] | None) -> None:
    outputs, draft.names = network.frame(), draft.names or names
    if any(tensor.name == HEADER for tensor in outputs):
        raise ValueError('the model gives candidates: use the config that it was exported with')
    named = {tensor.name for tensor in outputs}
    if not network.image or named & {'dir_cls_preds', 'dir_cls_pred0', 'rot'}:
        _describe_preset(draft, network, 'lidar')
        return
    size = network.input_size or size_of(draft, {})
    draft.values['input_size'] = size or USUAL_SIZE
    ranks = sorted(len(tensor.shape) for tensor in outputs)
    if {'cls_logits', 'cls_score0', 'objectness2'} & named:
        _describe_preset(draft, network, 'camera')
    elif ranks[0] == 2 and 2 not in ranks[1:]:
        output_lone.describe(draft, network, size or USUAL_SIZE)
    elif ranks[0] > 2:
        output_maps.describe(draft, network, size or USUAL_SIZE)
    else:
        output_tables.describe(draft, network, size or USUAL_SIZE)
    if not size:
        # The shapes of a frame show a wrong size, unless it is a table of rows.
        if 'tensor_columns' in draft.values:
            raise ValueError(
                'the model takes any size; give yours, --set input_size=[HEIGHT,WIDTH]'
            )
        draft.assume('input_size', 'the model takes any size')


def _describe_preset(draft: Draft, network: Network, sensor: str) -> None:
    """Take a family whose anchors or range no network declares, if its stock model fits."""
    outputs = {tensor.name: tensor for tensor in network.frame()}
    shapes = {name: (1, *tensor.shape) for name, tensor in outputs.items()}
    like = load_settings('yolov8', input_size=network.input_size or USUAL_SIZE)
    like = like.changed({'class_names': draft.names}) if draft.names else like
    fitting = {name: load_settings(name) for name in fitting_presets(shapes, like)}
    fitting = {name: preset for name, preset in fitting.items() if preset.sensor == sensor}
    if not fitting:
        raise ValueError(
            f"its outputs, {network}, fit no preset. For a lidar model, give OpenPCDet's YAML or "
            "Autoware's parameter files; else see docs/presets.md"
        )
    readings = dict.fromkeys(fitting, 'that preset')
    name = draft.choose(f'{network} fit several', readings) if len(fitting) > 1 else min(fitting)
    preset = fitting[name]
    draft.start(name, f'outputs that fit {name}')
    is_named = outputs.keys() >= {*preset.tensor_names}
    take_tensors(draft, [outputs[each] for each in (preset.tensor_names if is_named else outputs)])
    for fact in 'class_names', 'point_cloud_range', 'anchor_sizes', 'convention':
        if hasattr(preset, fact) and not (fact == 'class_names' and draft.names):
            draft.assume(fact, "the file does not give it; this is the preset's")
    if sensor == 'camera' or draft.names:
        draft.name_classes(len(draft.names or preset.class_names))
