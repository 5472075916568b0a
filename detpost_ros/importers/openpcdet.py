"""OpenPCDet's YAML files, for its single-stage models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from detpost_ros.core.texts import is_true, read_yaml

from .draft import Draft

Config = Mapping[str, Any]

_BASE = '_BASE_CONFIG_'
_NAMED_BY_EXPORT = 'the export names the tensors; they are read in this order'


def read(draft: Draft, path: Path) -> None:
    config = _with_base(read_yaml(path), path)
    if 'MODEL' not in config:
        raise ValueError("it has no MODEL; give the model's file, which names this as its base")
    model = config['MODEL']
    if stage := next((key for key in ('ROI_HEAD', 'POINT_HEAD') if key in model), None):
        raise ValueError(f'the model has a {stage}; only single-stage models can be read')
    head = model['DENSE_HEAD']
    heads = {'AnchorHeadSingle': _single, 'AnchorHeadMulti': _multi, 'CenterHead': _centre}
    if head['NAME'] not in heads:
        raise ValueError(f'its head is {head["NAME"]}; {", ".join(heads)} can be read')
    heads[head['NAME']](draft, head, config['CLASS_NAMES'], model.get('POST_PROCESSING'))

    data = config['DATA_CONFIG']
    if not {'POINT_CLOUD_RANGE', 'DATA_PROCESSOR'} <= data.keys():
        data = _with_base(data, path)
    voxels = [step['VOXEL_SIZE'] for step in data['DATA_PROCESSOR'] if 'VOXEL_SIZE' in step]
    if not voxels:
        raise KeyError('VOXEL_SIZE')
    draft.values |= {'point_cloud_range': data['POINT_CLOUD_RANGE'], 'voxel_size': voxels[0]}


def _with_base(section: Config, path: Path, depth: int = 0) -> Config:
    if _BASE not in section:
        return section
    # OpenPCDet starts from its tools folder, which is above the file; a copy may lie beside it.
    named = Path(section[_BASE].replace('\\', '/'))
    places = [
        *(folder / named for folder in path.resolve().parents),
        named,
        path.parent / named.name,
    ]
    base = next(filter(Path.is_file, places), None)
    if base is None or depth > 8:
        raise ValueError(f'its {_BASE}, {named}, is not found; put {named.name} beside it')
    return _merged(_with_base(read_yaml(base), base, depth + 1), section)


def _merged(base: Config, own: Config) -> Config:
    both = [key for key in own if isinstance(own[key], dict) and isinstance(base.get(key), dict)]
    return {**base, **own, **{key: _merged(base[key], own[key]) for key in both}}


def _coder(head: Config) -> tuple[bool, bool]:
    """Return whether a box has a velocity, and whether its yaw is a sine and a cosine."""
    assigner = head.get('TARGET_ASSIGNER_CONFIG', {})
    if (coder := assigner.get('BOX_CODER', 'ResidualCoder')) != 'ResidualCoder':
        raise ValueError(f'its BOX_CODER is {coder}; ResidualCoder can be read')
    options = assigner.get('BOX_CODER_CONFIG', {})
    return options.get('code_size') == '9', is_true(options.get('encode_angle_by_sincos'))


def _anchor_values(head: Config, post: Config) -> dict[str, Any]:
    kinds, nms = head['ANCHOR_GENERATOR_CONFIG'], post['NMS_CONFIG']

    def shared(key: str, default: Any = None) -> Any:
        first, *others = (
            kind[key] if default is None else kind.get(key, default) for kind in kinds
        )
        if any(_typed(other) != _typed(first) for other in others):
            raise ValueError(f"the classes' anchors differ in {key}, which cannot be read")
        return first

    if any(len(kind['anchor_bottom_heights']) != 1 for kind in kinds):
        raise ValueError('a class has several anchor_bottom_heights, which cannot be read')
    sizes = [
        (size, *kind['anchor_bottom_heights']) for kind in kinds for size in kind['anchor_sizes']
    ]
    is_by_class = is_true(nms.get('MULTI_CLASSES_NMS'))
    return {
        'anchor_sizes': [side for size, _ in sizes for side in size],
        'anchor_bottoms': [bottom for _, bottom in sizes],
        'anchor_rotations': shared('anchor_rotations'),
        'align_center': shared('align_center', 'false'),
        'output_stride': shared('feature_map_stride'),
        'velocity': _coder(head)[0],
        'score_threshold': post['SCORE_THRESH'],
        'nms_threshold': nms['NMS_THRESH'],
        'nms_top_k': nms['NMS_PRE_MAXSIZE'],
        'keep_top_k': nms['NMS_POST_MAXSIZE'],
        'multi_label': is_by_class,
        'class_agnostic': not is_by_class,
    }


def _typed(value: Any) -> Any:
    return [*map(float, value)] if isinstance(value, list) else value.lower()


def _single(draft: Draft, head: Config, classes: Sequence[str], post: Config) -> None:
    if _coder(head)[1] or head.get('NUM_DIR_BINS', '2') != '2':
        raise ValueError('a single head can be read with a plain yaw and two direction bins only')
    draft.start('pointpillars_kitti', "OpenPCDet's anchor head", **_anchor_values(head, post))
    draft.name_classes(len(classes), classes)
    names = ['cls_preds', 'box_preds']
    if 'USE_DIRECTION_CLASSIFIER' in head:  # OpenPCDet builds it even for False
        names.append('dir_cls_preds')
        draft.values['dir_offset'] = head['DIR_OFFSET']
        draft.values['dir_limit_offset'] = head['DIR_LIMIT_OFFSET']
    draft.assume('tensor_names', _NAMED_BY_EXPORT, names)


def _multi(draft: Draft, head: Config, classes: Sequence[str], post: Config) -> None:
    groups = [each['HEAD_CLS_NAME'] for each in head['RPN_HEAD_CFGS']]
    in_order = [name for group in groups for name in group]
    if in_order != [kind['class_name'] for kind in head['ANCHOR_GENERATOR_CONFIG']]:
        raise ValueError('RPN_HEAD_CFGS and ANCHOR_GENERATOR_CONFIG differ in their classes')
    if not is_true(head.get('SEPARATE_MULTIHEAD')):
        groups, in_order = [classes], list(classes)
    values = _anchor_values(head, post) | {'classes_per_head': [*map(len, groups)]}
    draft.start('pointpillars_nuscenes_multihead', "OpenPCDet's multi-head", **values)
    draft.name_classes(len(in_order), in_order)
    names = [*(f'cls{number}' for number in range(len(groups))), 'box_preds']
    draft.assume('tensor_names', _NAMED_BY_EXPORT, names)
    draft.assume('raw_boxes', 'the export decodes the boxes')


def _centre(draft: Draft, head: Config, classes: Sequence[str], _: Config | None) -> None:
    post, parts = head['POST_PROCESSING'], head['SEPARATE_HEAD_CFG']['HEAD_ORDER']
    if is_true(post.get('USE_IOU_TO_RECTIFY_SCORE')):
        raise ValueError('the model rescales its scores by a predicted IoU, which cannot be read')
    tasks = [[name for name in task if name in classes] for task in head['CLASS_NAMES_EACH_HEAD']]
    in_order, nms = [name for task in tasks for name in task], post['NMS_CONFIG']
    draft.start(
        'centerpoint_nuscenes',
        "OpenPCDet's CenterPoint",
        convention='openpcdet',
        classes_per_task=[*map(len, tasks)],
        output_stride=head['TARGET_ASSIGNER_CONFIG']['FEATURE_MAP_STRIDE'],
        center_range=post['POST_CENTER_LIMIT_RANGE'],
        score_threshold=post['SCORE_THRESH'],
        multi_label=True,
    )
    draft.name_classes(len(in_order), in_order)
    before, after = nms['NMS_PRE_MAXSIZE'], nms['NMS_POST_MAXSIZE']
    if nms.get('NMS_TYPE') == 'class_specific_nms':
        own = dict(zip(classes, nms['NMS_THRESH']))
        by_class = {new: own[old] for new, old in zip(draft.values['class_names'], in_order)}
        draft.values |= {'class_agnostic': False, 'class_nms_threshold': by_class}
        before, after = sum(map(int, before)), sum(map(int, after))
    else:
        draft.values['nms_threshold'] = nms['NMS_THRESH']
    draft.values |= {
        'nms_top_k': min(int(before), int(post['MAX_OBJ_PER_SAMPLE'])),
        'keep_top_k': after,
    }
    own_names = ('hm', 'reg', 'height', 'dim', 'rot', *['vel'] * ('vel' in parts))
    names = [f'task{task}_{name}' for task in range(len(tasks)) for name in own_names]
    draft.assume('tensor_names', _NAMED_BY_EXPORT, names)
