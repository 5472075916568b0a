"""Real exports with seeded weights give Ultralytics' own boxes. Needs Ultralytics installed."""

import os
import tempfile

import numpy as np
import pytest

from detpost_ros.core import Postprocessor
from test.core.reference import assert_same, clipped

os.environ |= {'YOLO_OFFLINE': 'true', 'YOLO_AUTOINSTALL': 'false'}
os.environ.setdefault('YOLO_CONFIG_DIR', tempfile.gettempdir())
ultralytics = pytest.importorskip('ultralytics')
torch, runtime = pytest.importorskip('torch'), pytest.importorskip('onnxruntime')

SIZE, IMAGE = (384, 640), (720, 1280)


def seeded(architecture, pixels, path):
    """Save a model of three classes, whose scores and boxes vary over the picture."""
    torch.manual_seed(1)
    kind = ultralytics.RTDETR if 'rtdetr' in architecture else ultralytics.YOLO
    wrapper = kind(f'{architecture}.yaml')
    model = type(wrapper.model)(f'{architecture}.yaml', nc=3, verbose=False).eval()
    model.names, head = {0: 'no', 1: 'a: b', 2: '1'}, model.model[-1]
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        model(pixels)
        for layer in getattr(head, 'dec_score_head', ()):
            layer.weight.normal_(0, 0.08), layer.bias.fill_(-2)
        for name, spread in ('cv3', 0.12), ('one2one_cv3', 0.12), ('cv2', 0.03):
            for *_, layer in getattr(head, name, None) or ():
                layer.weight.normal_(0, spread), layer.bias.fill_(-4.5 if 'cv3' in name else 2)
    torch.save({'model': model.eval(), 'train_args': {'task': wrapper.task}}, path)
    return kind, wrapper.task


@pytest.mark.parametrize(
    ('architecture', 'options'),
    [
        ('yolov8n', {}),
        ('yolov8n-p2', {'dynamic': True}),
        ('yolov8n', {'nms': True}),
        ('yolo26n', {}),
        ('yolo26n', {'nms': False}),
        ('yolov8n-seg', {}),
        ('yolo26n-seg', {'nms': False}),
        ('yolov8n-pose', {}),
        ('yolov8n-obb', {}),
        ('yolo26n-obb', {'nms': False}),
        ('rtdetr-l', {}),
    ],
)
def test_an_export_needs_no_edit(init, tmp_path, architecture, options):
    from ultralytics.data.augment import LetterBox

    image = ultralytics.utils.patches.imread(str(ultralytics.utils.ASSETS / 'zidane.jpg'))
    picture = LetterBox(SIZE, scale_fill='rtdetr' in architecture)(image=image)
    pixels = np.float32(picture[..., ::-1].transpose(2, 0, 1)[None]) / 255
    kind, task = seeded(architecture, torch.from_numpy(pixels), tmp_path / 'seeded.pt')
    path = kind(tmp_path / 'seeded.pt').export(format='onnx', imgsz=SIZE, simplify=False, **options)
    tensors = runtime.InferenceSession(path).run(None, {'images': pixels})
    post, how = Postprocessor(init(path).settings), {'imgsz': SIZE, 'rect': False}
    if task == 'obb':  # the two differ in their NMS
        post.update(nms_threshold=1)
        how['iou'] = 1
    exported = kind(path) if kind is ultralytics.RTDETR else kind(path, task=task)
    result = exported.predict(image, **how)[0]
    rows = (result.obb if task == 'obb' else result.boxes).data.numpy()
    found, expected = post(tensors, image_size=IMAGE), (rows[:, :-2], rows[:, -2], rows[:, -1])
    assert len(found) > 3
    if task == 'obb':
        rows = rows[rows[:, 2:4].min(1) > 0]  # seeded weights can give a negative side
        rows[:, 4] = np.angle(np.exp(1j * rows[:, 4]))  # ours are within a half turn of 0
        errors = abs(np.column_stack([found.boxes, found.scores, found.labels])[:, None] - rows)
        assert len(found) == len(rows) and errors.max(2).min(1).max() < 1e-3
    else:
        assert_same(found, *clipped(*expected, *IMAGE), 1e-3)
