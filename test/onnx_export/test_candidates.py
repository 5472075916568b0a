"""A network with the selection appended gives, in ONNX Runtime, what its whole tensors give."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest

from detpost_ros import cli
from detpost_ros.core import Postprocessor, TensorError, load_settings
from detpost_ros.core.candidates import FLOOR, HEADER, NAMES, Header
from detpost_ros.core.config import presets
from detpost_ros.core.synthetic import blank_frame, planted_frame
from detpost_ros.onnx_export import append_candidates

from ..core.planting import small, yolo_frame
from ..core.real_sets import REAL_SETS, real_frames
from ..core.test_candidates import assert_identical, noisy_frame, tunables
from .networks import network

BEFORE_NMS = [name for name in presets() if not blank_frame(small(name))[1].is_after_nms]
# Each is marked as supported in onnx-tensorrt's docs/operators.md for TensorRT 8.4.
TENSORRT = {
    *('Abs', 'Add', 'And', 'Cast', 'Concat', 'Constant', 'Div', 'Equal', 'Expand', 'Flatten'),
    *('Floor', 'Gather', 'GatherElements', 'Greater', 'GreaterOrEqual', 'Identity', 'Less', 'Max'),
    *('Min', 'Mul', 'Not', 'Range', 'ReduceMax', 'ReduceSum', 'Reshape', 'ScatterElements'),
    *('Shape', 'Sigmoid', 'Slice', 'Sub', 'TopK', 'Transpose', 'Unsqueeze', 'Where'),
}
THREE_CLASSES = load_settings('yolov8', class_names=['person', 'car', 'stop sign'])


def runner(model):
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(frame):
        outputs = session.run(NAMES, {f'in_{name}': array for name, array in frame.items()})
        return dict(zip(NAMES, outputs))

    return run


def exported(settings, frame, count=1024):
    return runner(append_candidates(network(frame), settings, count))(frame)


@pytest.mark.parametrize('preset', BEFORE_NMS)
def test_any_settings_from_the_floor_up_give_the_frames_result(preset):
    post = Postprocessor(small(preset, score_threshold=0.3))
    frame = noisy_frame(post.settings, 2)
    random = np.random.default_rng(len(preset))
    model = append_candidates(network(frame, int(random.choice([11, 13, 18]))), post.settings, 3840)
    onnx.checker.check_model(model, full_check=True)
    assert {node.op_type for node in model.graph.node} <= TENSORRT
    kept = runner(model)(frame)
    for output in model.graph.output:
        declared = [axis.dim_value for axis in output.type.tensor_type.shape.dim]
        assert list(kept[output.name].shape) == declared
    for _ in range(10):
        post.update(**tunables(random, post.settings))
        assert_identical(post(kept), post(frame))


@pytest.mark.parametrize('name', REAL_SETS)
def test_real_frames(shared, name):
    last = None
    for settings, tensors in list(real_frames(shared, name))[:6]:
        frame = dict(zip(settings.tensor_names, tensors))
        model = settings.changed({'image_size': []} if settings.sensor == 'camera' else {})
        if model != last:
            last, run = model, runner(append_candidates(network(frame), settings, 3840))
        post = Postprocessor(settings)
        assert_identical(post(run(frame)), post(frame))


@pytest.mark.parametrize('preset', ['pointpillars_kitti', 'yolov5', 'yolov8'])
def test_a_frame_is_under_100_kb(preset):
    settings = load_settings(preset)
    kept = exported(settings, planted_frame(settings))
    assert 20_000 < sum(array.nbytes for array in kept.values()) < 100_000


def test_the_best_stay_and_a_frame_is_cut_only_if_a_lost_one_could_pass():
    scores = np.linspace(0.9, 0.1, 9)
    objects = [(60 * n, 0, 60 * n + 50, 50, n % 3, score) for n, score in enumerate(scores)]
    kept = exported(THREE_CLASSES, {'output0': yolo_frame(*objects)}, 4)
    np.testing.assert_allclose(kept[FLOOR], [[0.05, 0.5]])
    post = Postprocessor(THREE_CLASSES)
    found = post(kept)
    np.testing.assert_allclose(found.scores, scores[:4])
    assert found.cut
    post.update(score_threshold=0.55)
    assert not post(kept).cut


def test_one_anchors_classes_compete_for_room():
    frame = yolo_frame((0, 0, 50, 50, 0, 0.9), (60, 0, 90, 50, 0, 0.6))
    frame[0, 5, 0] = 0.8
    post = Postprocessor(THREE_CLASSES.changed({'multi_label': True}))
    found = post(exported(post.settings, {'output0': frame}, 2))
    assert found.labels.tolist() == [0, 1] and found.cut


@pytest.mark.parametrize('preset', BEFORE_NMS)
def test_a_broken_network_is_refused_as_its_tensors_would_be(preset):
    post = Postprocessor(small(preset))
    frame = planted_frame(post.settings)
    run = runner(append_candidates(network(frame), post.settings, 100))
    for value in 0, np.nan:
        broken = {name: np.full_like(array, value) for name, array in frame.items()}
        try:
            assert not len(post(broken).scores)  # a count of 0 is a clear road
        except TensorError as refusal:
            with pytest.raises(type(refusal), match=re.escape(str(refusal))):
                post(run(broken))
        else:
            assert not len(post(run(broken)).scores)
    with pytest.raises(TensorError, match='all 0'):
        post({name: np.zeros_like(array) for name, array in run(frame).items()})


def test_bad_scores_are_counted_and_hide_no_good_one():
    frame = yolo_frame((0, 0, 50, 50, 0, 0.9))
    frame[0, 5, 0], frame[0, 4, 7], frame[0, 6, 9] = np.nan, np.inf, -np.inf
    kept = exported(THREE_CLASSES, {'output0': frame}, 2)
    assert Header._make(kept[HEADER][0]).bad_scores == 3
    found = Postprocessor(THREE_CLASSES)(kept)
    assert (len(found.scores), found.non_finite) == (1, 3)


@pytest.mark.parametrize('declared', [None, ['batch', 7, 'anchors'], ['batch', 'rows', 'anchors']])
@pytest.mark.parametrize('dtype', [np.float32, np.float16])
def test_batches_and_open_axes(declared, dtype):
    frames = [yolo_frame((0, 0, 50 + n, 50, n, 0.9), dtype=dtype) for n in range(3)]
    batch = {'output0': np.concatenate(frames)}
    run = runner(append_candidates(network(batch, declared=declared), THREE_CLASSES, 10))
    kept, post = run(batch), Postprocessor(THREE_CLASSES)
    for number, frame in enumerate(frames):
        assert_identical(post({name: array[number] for name, array in kept.items()}), post(frame))
    with pytest.raises(Exception, match=r'Reshape|dimensions'):
        run({'output0': np.zeros((1, 7, 16800), dtype)})


@pytest.fixture
def export(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(network({'output0': np.zeros((1, 84, 8400), np.float32)}), 'net.onnx')
    onnx.save(network({'output0': np.zeros((1, 300, 6), np.float32)}), 'rows.onnx')

    def run(flags):
        return cli.main(['export-onnx', '-o', 'out.onnx', *flags.split()]), capsys.readouterr()

    return run


def test_the_command(export):
    status, printed = export('--model net.onnx --config yolov8 --candidates 5000')
    assert status == 0 and HEADER in printed.out and '3840' in printed.out
    post = Postprocessor.from_config('yolov8')
    frame = {'output0': planted_frame(post.settings)['output0']}
    assert_identical(post(runner(onnx.load('out.onnx'))(frame)), post(frame))


@pytest.mark.parametrize(
    ('flags', 'cause'),
    [
        ('--model net.onnx --candidates 9', '--config'),
        ('--model net.onnx', '--score-threshold, --nms-top-k'),
        ('--model net.onnx --config yolov8 --candidates 0', 'takes 1 to'),
        ('--model net.onnx --config yolov8 --candidates 9 --nms-eta 0.5', '--nms-eta: that is'),
        ('--model net.onnx --config yolov5 --candidates 9', '25200, 85]'),
        ('--model net.onnx --config pointpillars_kitti --candidates 9', "among ['output0']"),
        ('--model rows.onnx --config yolo_end2end --candidates 9', 'through NMS'),
    ],
)
def test_the_command_refuses(export, tmp_path, flags, cause):
    status, printed = export(flags)
    assert status == 1 and cause in printed.err
    assert not (tmp_path / 'out.onnx').exists()
