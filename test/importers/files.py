"""Small model files, written from the formats' descriptions."""

import json
import zipfile

import numpy as np
import pytest

NAMES = ['no', 'a: b', 'piéton #1']


def metadata(**changes):
    """As Ultralytics 8.4 writes it."""
    return {
        'description': 'Ultralytics YOLOv8n model trained on street.yaml',
        'author': 'Ultralytics',
        'stride': 32,
        'task': 'detect',
        'head': 'Detect',
        'batch': 1,
        'imgsz': [384, 640],
        'names': dict(enumerate(NAMES)),
        'args': {'batch': 1, 'quantize': None, 'nms': None, 'dynamic': False},
        'end2end': False,
        **changes,
    }


def onnx_model(path, outputs, inputs=None, facts=None, makers=None):
    """Write a graph that declares tensors, each as a shape or as (shape, type)."""
    onnx = pytest.importorskip('onnx')
    helper = onnx.helper

    def declared(name, tensor):
        shape, dtype = tensor if isinstance(tensor, tuple) else (tensor, 'f4')
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, shape)

    inputs = inputs or {'images': [1, 3, 384, 640]}
    nodes = [
        helper.make_node('Network', list(inputs), [f'{name}_0' for name in outputs], domain='x')
    ]
    constants = [
        onnx.numpy_helper.from_array(value, name)
        for name, value in (('scale', np.float32(0.004)), ('zero', np.int8(-128)))
    ]
    for name in outputs:
        kind = (makers or {}).get(name, 'Identity')
        more = ['scale', 'zero'] * (kind == 'QuantizeLinear')
        nodes.append(helper.make_node(kind, [f'{name}_0', *more], [name]))
    sides = ([declared(*item) for item in side.items()] for side in (inputs, outputs))
    model = helper.make_model(helper.make_graph(nodes, 'model', *sides, constants))
    helper.set_model_props(model, {key: str(value) for key, value in (facts or {}).items()})
    onnx.save(model, path)
    return path


def tflite_model(path, image, outputs, facts=None):
    """Take outputs as (name, shape, TFLite's type, scale, zero point)."""
    builder = pytest.importorskip('flatbuffers').Builder()

    def vector(values, dtype):
        return builder.CreateNumpyVector(np.array(values, dtype))

    def table(fields, kind=0):
        builder.StartObject(8)
        for number, offset in fields.items():
            builder.PrependUOffsetTRelativeSlot(number, offset, 0)
        builder.PrependInt8Slot(1, kind, 0)
        return builder.EndObject()

    def tables(offsets):
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    def tensor(name, shape, kind=0, *encoding):
        fields = {0: vector(shape, 'i4'), 3: builder.CreateString(name)}
        if encoding:
            fields[4] = table({2: vector(encoding[:1], 'f4'), 3: vector(encoding[1:], 'i8')})
        return table(fields, kind)

    tensors = tables([tensor('image', image), *(tensor(*output) for output in outputs)])
    graph = table({0: tensors, 1: vector([0], 'i4'), 2: vector(np.arange(len(outputs)) + 1, 'i4')})
    builder.Finish(table({2: tables([graph])}), b'TFL3')
    path.write_bytes(builder.Output())
    if facts:
        with zipfile.ZipFile(path, 'a', zipfile.ZIP_DEFLATED) as archive:
            if 'head' in facts:
                archive.writestr('metadata.json', json.dumps(facts))
            else:
                archive.writestr('temp_meta.txt', str(facts))
    return path


def older(facts):
    """As Ultralytics 8.1 writes it."""
    return {key: value for key, value in facts.items() if key not in ('head', 'args', 'end2end')}


DARKNET = """\
[net]
# Größe
width=416
height=256

[convolutional]
stride=4
[maxpool]
size=2
stride=4
[convolutional]
stride=2
activation=linear

[yolo]
mask = 3,4
anchors = 10,14,  23,27,  37,58,  81,82,  135,169
classes=3
scale_x_y = 1.05

[route]
layers = -2
[upsample]
stride=2
[route]
layers = -1, 1
[convolutional]
activation=linear

[yolo]
mask = 0,1,2
anchors = 10,14,  23,27,  37,58,  81,82,  135,169
classes=3
scale_x_y = 1.1
"""

DATA_SET = """\
POINT_CLOUD_RANGE: [0, -40, -3, 70.4, 40, 1]
DATA_PROCESSOR:
    - NAME: shuffle_points
    - NAME: transform_points_to_voxels
      VOXEL_SIZE: [0.2, 0.2, 4]
"""

_OPENPCDET = """\
CLASS_NAMES: ['Car', no]
DATA_CONFIG:
    _BASE_CONFIG_: cfgs/sets/street.yaml
    POINT_CLOUD_RANGE: [0, -8, -3, 12.8, 8, 1]
MODEL:
    POST_PROCESSING:
        SCORE_THRESH: 0.2
        NMS_CONFIG: {MULTI_CLASSES_NMS: False, NMS_THRESH: 0.05, NMS_PRE_MAXSIZE: 900, NMS_POST_MAXSIZE: 70}
    DENSE_HEAD:
"""  # noqa: E501
_ANCHORS = """\
        ANCHOR_GENERATOR_CONFIG: [
            {'class_name': 'Car', 'anchor_sizes': [[4, 1.6, 1.5]], 'anchor_rotations': [0, 1.57],
             'anchor_bottom_heights': [-1.7], 'align_center': True, 'feature_map_stride': 4},
            {'class_name': no, 'anchor_sizes': [[1, 0.5, 2]], 'anchor_rotations': [0.0, 1.57],
             'anchor_bottom_heights': [-0.5], 'align_center': True, 'feature_map_stride': 4},
        ]
"""
SINGLE_HEAD = f"""{_OPENPCDET}\
        NAME: AnchorHeadSingle
        USE_DIRECTION_CLASSIFIER: True
        DIR_OFFSET: 0.5
        DIR_LIMIT_OFFSET: 0.0
{_ANCHORS}"""
MULTI_HEAD = f"""{_OPENPCDET}\
        NAME: AnchorHeadMulti
        SEPARATE_MULTIHEAD: True
        RPN_HEAD_CFGS: [{{HEAD_CLS_NAME: [Car]}}, {{HEAD_CLS_NAME: [no]}}]
{_ANCHORS}"""
CENTRE_HEAD = f"""{_OPENPCDET}\
        NAME: CenterHead
        CLASS_NAMES_EACH_HEAD: [[no], [Car, Tram]]
        SEPARATE_HEAD_CFG: {{HEAD_ORDER: [center, center_z, dim, rot]}}
        TARGET_ASSIGNER_CONFIG: {{FEATURE_MAP_STRIDE: 2}}
        POST_PROCESSING:
            SCORE_THRESH: 0.3
            POST_CENTER_LIMIT_RANGE: [0, -9, -5, 14, 9, 5]
            MAX_OBJ_PER_SAMPLE: 500
            NMS_CONFIG:
                NMS_TYPE: class_specific_nms
                NMS_THRESH: [0.7, 0.4]
                NMS_PRE_MAXSIZE: [4096, 4096]
                NMS_POST_MAXSIZE: [100, 100]
"""

AUTOWARE_MODEL = """\
/**:
  ros__parameters:
    model_params:
      class_names: ["CAR", "PEDESTRIAN"]
      point_cloud_range: [-32.0, -32.0, -4.0, 32.0, 32.0, 6.0]
      voxel_size: [0.25, 0.25, 10.0]
      downsample_factor: 2
      has_variance: false
      detection_score_thresholds:
        distance_bin_upper_limits: [20.0, 200.0]
        min_confidence_scores:
          CAR: [0.5, 0.4]
          PEDESTRIAN: [0.3, 0.2]
"""
AUTOWARE_NODE = """\
/**:
  ros__parameters:
    head_onnx_path: "$(var model_path)/head.onnx"
    post_process_params:
      circle_nms_dist_threshold: 0.7
      iou_nms_threshold: 0.15
      yaw_norm_thresholds: [0.25, 0.0]
"""
