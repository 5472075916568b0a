"""NMS after a user's network, from Python and from the command line."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from detpost_ros import cli, onnx_export
from detpost_ros.core import ops
from test.onnx_export import cases

NAMES = {'bboxes': 'xyxy', 'scores': 'probs'}
FLAGS = ['--score-threshold=0.25', '--nms-top-k=20', '--keep-top-k=10', '--background-label=-1']


def network(opset=17, kind=TensorProto.FLOAT, scores=('n', 3, 'm'), extra='extra'):
    """Doubles its boxes, passes its scores on, and has a third output."""
    value = helper.make_tensor_value_info
    graph = helper.make_graph(
        [
            helper.make_node('Mul', ['bboxes', 'gain'], [extra]),
            helper.make_node('Cast', [extra], ['xyxy'], to=kind),
            helper.make_node('Cast', ['scores'], ['probs'], to=kind),
        ],
        'network',
        [
            value('bboxes', TensorProto.FLOAT, ['n', 'm', 4]),
            value('scores', TensorProto.FLOAT, scores),
        ],
        [
            value('xyxy', kind, ['n', 'm', 4]),
            value('probs', kind, scores),
            value(extra, TensorProto.FLOAT, ['n', 'm', 4]),
        ],
        [numpy_helper.from_array(np.full(4, 2, np.float32), 'gain')],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid('', opset)])


def assert_appended(model, classes_last=False):
    # These values are exact in float16.
    inputs = cases.awkward_inputs(np.random.default_rng(0), 2, 3, 50)
    expected = ops.multiclass_nms(2 * inputs['bboxes'], inputs['scores'], **cases.SETTINGS)
    if classes_last:
        inputs['scores'] = inputs['scores'].transpose(0, 2, 1)
    extra, *results = cases.session(cases.checked(model)).run(None, inputs)
    np.testing.assert_array_equal(extra, 2 * inputs['bboxes'])
    cases.assert_same(results, expected)


def export(*arguments):
    return cli.main(['export-onnx', *FLAGS, *map(str, arguments)])


@pytest.mark.parametrize('opset', [9, 11, 12, 13, 17, 18, 21])
def test_follows_the_networks_opset_and_leaves_it_unchanged(opset):
    model = network(opset)
    assert_appended(onnx_export.append_multiclass_nms(model, **NAMES, **cases.SETTINGS))
    assert model == network(opset)


def test_takes_float16_and_classes_last():
    model = network(kind=TensorProto.FLOAT16, scores=('n', 'm', 3))
    model = onnx_export.append_multiclass_nms(model, classes_last=True, **NAMES, **cases.SETTINGS)
    assert_appended(model, classes_last=True)


def test_takes_the_class_count_where_the_network_leaves_it_open():
    model = network(scores=('n', 'c', 'm'))
    assert_appended(
        onnx_export.append_multiclass_nms(model, num_classes=3, **NAMES, **cases.SETTINGS)
    )


@pytest.mark.parametrize('target', ['tensorrt', 'custom'])
@pytest.mark.parametrize('opset', [12, 18])
def test_other_targets_give_valid_models(target, opset):
    model = onnx_export.append_multiclass_nms(
        network(opset), target=target, **NAMES, **cases.SETTINGS
    )
    outputs = [output.name for output in cases.checked(model).graph.output]
    assert outputs == ['extra', 'rows', 'index', 'counts']


@pytest.mark.parametrize(
    ('model', 'arguments', 'message'),
    [
        (network(), {'bboxes': 'boxes'}, r"no output 'boxes'; its outputs: 'xyxy' \[\?, \?, 4\]"),
        (network(scores=(1, 3, 9)), {'bboxes': 'probs'}, r"'probs' \[1, 3, 9\]; \[N, M, 4\] fits"),
        (network(), {'num_classes': 5}, r"'probs' \[\?, 3, \?\].*\[N, 5, M\] fits"),
        (network(scores=('n', 3)), {}, r"'probs' \[\?, 3\]"),
        (network(scores=('n', 'm', 3)), {}, 'give num_classes, or classes_last'),
        (network(kind=TensorProto.INT8), {}, "'xyxy' holds INT8"),
        (network(extra='index'), {}, "already has a tensor 'index'"),
    ],
)
def test_refuses_a_network_that_does_not_fit(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        onnx_export.append_multiclass_nms(model, **{**NAMES, **arguments}, **cases.SETTINGS)


def test_command_writes_what_the_function_returns(tmp_path):
    path = tmp_path / 'nms.onnx'
    assert export('--num-classes=3', '--target=tensorrt', '--no-normalized', '-o', path) == 0
    assert onnx.load(path) == onnx_export.multiclass_nms(
        3, target='tensorrt', normalized=False, **cases.SETTINGS
    )
    assert list(tmp_path.iterdir()) == [path]


def test_command_appends_to_a_network_with_its_weights_beside_it(tmp_path):
    source, result = tmp_path / 'net.onnx', tmp_path / 'elsewhere' / 'out.onnx'
    onnx.save(network(), source, save_as_external_data=True, size_threshold=0)
    assert export('--model', source, '--bboxes=xyxy', '--scores=probs', '-o', result) == 0
    assert_appended(onnx.load(result))


def test_command_replaces_a_file_only_by_force(tmp_path, capsys):
    path = tmp_path / 'nms.onnx'
    path.write_text('mine')
    assert export('--num-classes=3', '-o', path) == 1
    assert '--force' in capsys.readouterr().err
    assert path.read_text() == 'mine'
    assert export('--num-classes=3', '-o', path, '--force') == 0
    cases.checked(onnx.load(path))


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['--num-classes=3', '--nms-eta=0.9'], 'nms_eta is 0.9'),
        (['--num-classes=0'], 'num_classes is 0'),
        (['--num-classes=3', '--classes-last'], 'give --model'),
        ([], 'give --num-classes'),
        (['--model=absent.onnx'], 'absent.onnx'),
        (['--model', __file__], 'is not a whole ONNX model'),
    ],
)
def test_command_names_the_cause_and_writes_nothing(tmp_path, capsys, arguments, message):
    assert export(*arguments, '-o', tmp_path / 'nms.onnx') == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_command_loads_without_onnx():
    code = "import sys; sys.modules['onnx'] = None; import detpost_ros.onnx_export.command"
    assert subprocess.run([sys.executable, '-c', code], check=False).returncode == 0
