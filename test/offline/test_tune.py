"""`detpost tune`, and its search against trying everything."""

import itertools
import json
import re
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import rclpy

from detpost_ros.core import load_settings
from detpost_ros.demo.loopback import enter_loopback
from detpost_ros.offline.metrics.kernels import FALSE_ALARM, HIT, IGNORED
from detpost_ros.offline.thresholds import Thresholds, loosened, thresholds_of, with_thresholds
from detpost_ros.offline.tuning import evidence
from detpost_ros.offline.tuning.objective import Counts, Objective
from detpost_ros.offline.tuning.search import best_by_bin, best_threshold

from .support import CLASSES, car, counts, detpost, fails, result_of, scene_bag, street, succeeds

OBJECTIVES = [Objective(), Objective(precision=0.8), Objective(recall=0.5)]
TRUTH = '--truth', '/truth'


def tuned(*options, sensor='lidar'):
    return result_of(
        'tune', 'bag', '--config', f'{sensor}.yaml', *TRUTH, '-o', 'tuned.yaml', *options
    )


def random_outcomes(seed):
    random = np.random.default_rng(seed)
    scores, bins = random.integers(1, 12, 80) / 12, random.integers(0, 2, 80)
    outcomes = np.where(random.random(80) < scores + 0.3 * bins, HIT, FALSE_ALARM)
    outcomes[random.random(80) < 0.1] = IGNORED

    return scores, outcomes, bins


@pytest.mark.parametrize('objective', OBJECTIVES, ids=str)
@pytest.mark.parametrize('seed', range(10))
def test_the_search_against_trying_every_threshold(seed, objective):
    scores, outcomes, bins = random_outcomes(seed)
    levels = [*np.unique(scores), 2]

    def merit(hits, false_alarms):
        return objective.merit(Counts(hits, false_alarms, 60))

    def reached(thresholds):
        """The objective's figure in plain words; 0 if the stated one is missed."""
        kept = outcomes[scores >= np.take(thresholds, bins)]
        hits, found = np.sum(kept == HIT), np.sum(kept != IGNORED)
        precision, recall = hits / max(found, 1), hits / 60
        if objective.precision:
            return recall * (precision >= objective.precision)
        return (
            precision * (recall >= objective.recall)
            if objective.recall
            else 2 * hits / (found + 60)
        )

    threshold = best_threshold(scores, outcomes, merit, 0.05)
    assert reached([threshold] * 2) == max(reached([level] * 2) for level in levels)
    assert threshold not in scores  # so that it means the same to > and to >=

    finer = reached(best_by_bin(scores, outcomes, bins, [True] * 2, merit, 0.05, threshold))
    optimum = max(map(reached, itertools.product(levels, repeat=2)))
    # F1 is solved exactly. Under a condition, the search can stop a step from the optimum.
    assert finer == pytest.approx(optimum, abs=1e-12 if objective == Objective() else 0.04)
    assert (
        best_by_bin(scores, outcomes, bins, [True, False], merit, 0.05, threshold)[1] == threshold
    )


@pytest.mark.parametrize(
    'sensor, sets',
    [
        ('lidar', []),
        ('lidar', ['distance_bins=[20]', 'distance_score_thresholds=[0.6,0.02]', 'nms_top_k=9']),
        ('lidar', ['distance_score_thresholds=[0.4]', 'class_agnostic=false']),
        ('camera', []),
        ('camera', ['class_agnostic=true', 'keep_top_k=8', 'class_score_threshold.Cyclist=0.4']),
    ],
)
def test_evaluate_reproduces_every_figure(sensor, sets):
    scene_bag(Path('bag'), street(3, sensor=sensor), sensor)
    sets = [word for text in sets for word in ('--set', text)]
    result = tuned(*sets, sensor=sensor)
    for part, figures in result['parts'].items():
        for moment, config in (('before', [f'{sensor}.yaml', *sets]), ('after', ['tuned.yaml'])):
            again = result_of('evaluate', 'bag', *TRUTH, '--part', part, '--config', *config)
            assert {key: again[key] for key in figures[moment]} == figures[moment]
    assert result['parts']['fit']['after']['f1'] >= result['parts']['fit']['shared']['f1'] > 0.7

    before, after = (thresholds_of(load_settings('tuned.yaml').changed(result[key]))
                     for key in ('config_before', 'config'))  # fmt: skip
    assert result['classes']['Cyclist']['shared_because'] == 'too few labels'
    assert after['Cyclist'] == (result['shared_threshold'], before['Cyclist'].nms, ())
    assert load_settings('tuned.yaml').flat() == result['config']


def test_the_held_out_part_is_the_end_and_is_not_fitted_on():
    scene = street(4)
    scene_bag(Path('bag'), scene)
    result = tuned('--holdout', 0.25)
    held_out = result['parts']['held-out']['frames']
    assert (held_out['scored'], held_out['first'], held_out['last']) == (
        10,
        '4 s',
        '4.9 s',
    )

    scene_bag(Path('other'), scene[:30] + [(found, labels[:1]) for found, labels in street(5, 10)])
    other = result_of(
        'tune', 'other', '--config', 'lidar.yaml', *TRUTH, '-o', 'other.yaml', '--holdout', 0.25
    )
    assert other['config'] == result['config']
    assert 'leaves none of 40 labelled frames' in fails(
        'tune', 'bag', '--config', 'lidar.yaml', *TRUTH, '-o', 'x', '--holdout', 0.001
    )


@pytest.mark.parametrize('sensor', ['lidar', 'camera'])
@pytest.mark.parametrize('figure, goal', [('precision', 0.97), ('recall', 0.5)])
def test_a_stated_precision_or_recall_holds_where_it_was_fitted(sensor, figure, goal):
    scene_bag(Path('bag'), street(6, sensor=sensor), sensor)
    fit = tuned(f'--{figure}', goal, sensor=sensor)['parts']['fit']
    for name in ('Car', 'Pedestrian'):
        after = fit['after']['classes'][name]
        assert after[figure] >= goal and min(after['precision'], after['recall']) > 0.3


def test_a_goal_out_of_reach_gives_the_nearest_and_a_status():
    scene_bag(Path('bag'), street(6))  # one car in four is never detected well
    options = 'bag', '--config', 'lidar.yaml', *TRUTH
    ended = detpost('tune', *options, '-o', 'tuned.yaml', '--recall', 0.99, '--json', 'tuning.json')
    assert ended.status == 3 and 'OUT OF REACH for Car (0.' in ended.out
    assert 'OUT OF REACH' in Path('tuned.yaml').read_text()
    after = json.loads(Path('tuning.json').read_text())['parts']['fit']['after']
    loosest = result_of('evaluate', *options, '--part', 'fit', '--set', 'score_threshold=0.05')
    assert 0.99 > after['recall'] >= loosest['recall'] and after['precision'] > loosest['precision']


def simulated(seed, frames, centres):
    """One label of each class in a frame; hits score about a class's centre, false alarms less."""
    random, scene = np.random.default_rng(seed), []
    for _ in range(frames):
        labels = [(name, car(random.uniform(5, 70), 9 * lane)) for lane, name in enumerate(CLASSES)]
        found = [(*row, centre * random.uniform(0.7, 1.2)) for row, centre in zip(labels, centres)]
        found += [
            (name, car(random.uniform(5, 70), -9 - 9 * lane), centre * random.uniform(0.3, 0.85))
            for lane, (name, centre) in enumerate(zip(CLASSES, centres))
        ]
        scene.append((found, labels))
    return scene


def test_classes_that_need_other_thresholds_get_them():
    scene_bag(Path('bag'), simulated(0, 400, [0.8, 0.4, 0.2]))
    held_out = tuned()['parts']['held-out']
    assert held_out['after']['f1'] > held_out['shared']['f1'] + 0.1
    assert held_out['intervals']['after']['f1'][0] > held_out['intervals']['shared']['f1'][1]


def test_noise_earns_no_class_bin_or_nms_threshold():
    # All classes and distances are alike, so whatever one seems to gain by itself is luck.
    for seed in range(4):
        scene_bag(Path(f'bag{seed}'), simulated(seed, 60, [0.6] * 3))
        result = result_of(
            'tune', f'bag{seed}', '--config', 'lidar.yaml', *TRUTH, '-o', 'tuned.yaml'
        )
        assert {own['shared_because'] for own in result['classes'].values()} == {'no clear gain'}
        changed = {
            key for key, old in result['config_before'].items() if result['config'][key] != old
        }
        assert changed == {'score_threshold'}


def test_one_object_that_stays_in_view_is_no_evidence():
    scene = [([(n, b, 0.9 if n == 'Car' else s) for n, b, s in found[:3]], labels)
             for found, labels in simulated(1, 200, [0.6] * 3)]  # fmt: skip
    for found, _ in scene[:30]:
        found += [('Car', car(20, 30 + 9 * n), 0.7) for n in range(3)]
    scene_bag(Path('bag'), scene)
    assert tuned('--holdout', 0)['classes']['Car']['shared_because'] == 'no clear gain'


@pytest.mark.parametrize('run', [1, 10], ids=['independent frames', 'objects that stay'])
def test_intervals_cover_the_truth(run):
    random, covered = np.random.default_rng(run), 0
    for _ in range(400):
        hits = random.binomial(3, 0.8, 200 // run).repeat(run)
        by_stretch = np.bincount(evidence.stretches_of(200), hits)
        low, high = evidence.share_interval(by_stretch, np.full(20, 30))
        covered += low <= 0.8 <= high
    assert 0.93 <= covered / 400 <= 0.985


def test_every_class_leaves_a_threshold_meant_for_ap_and_is_in_the_table():
    scene = [(found, [row for row in labels if row[0] != 'Cyclist']) for found, labels in street(3)]
    scene_bag(Path('bag'), scene)
    command = 'tune', 'bag', '--config', 'lidar.yaml', '--set', 'score_threshold=0.001', *TRUTH
    said = succeeds(*command, '-o', 'tuned.yaml')
    settings = load_settings('tuned.yaml')
    assert thresholds_of(settings)['Cyclist'].score == settings.score_threshold > 0.2
    assert re.search(
        rf'Cyclist 0 0.001 -> {settings.score_threshold} \S+ -> \S+ not labelled', said
    )


def test_without_a_holdout_and_what_the_file_says_of_itself():
    scene_bag(Path('bag'), street(3))
    parts = tuned('--holdout', 0, '--precision', 0.9)['parts']
    assert list(parts) == ['all', 'fit'] and parts['fit']['frames']['scored'] == 40
    said = dict(re.findall(r'#   (\w+): (.*)', Path('tuned.yaml').read_text()))
    age = datetime.now().astimezone() - datetime.fromisoformat(said.pop('when'))
    assert abs(age.total_seconds()) < 600
    assert said == {
        'for': 'the best recall at a precision of 0.9',
        'on': '40 frames of bag (/tensors), against /truth',
        'result': 'no frames were held out',
    }


def test_nothing_to_tune_on():
    scene_bag(Path('bag'), [([('Car', car(10), 0.9)], [('Car', car(30))])] * 4)
    assert 'nothing to tune' in fails('tune', 'bag', '--config', 'lidar.yaml', *TRUTH, '-o', 'x')


def test_scores_that_fade_with_distance_get_a_threshold_for_each_bin():
    found = [
        ('Car', car(10), 0.9),
        ('Car', car(20), 0.6),
        ('Car', car(60), 0.2),
        ('Car', car(70), 0.1),
    ]
    scene_bag(Path('bag'), [(found, [('Car', car(10)), ('Car', car(60))])] * 20)
    result = tuned()
    near, _, far = load_settings('tuned.yaml').class_distance_score_thresholds['Car']
    assert 0.6 < near < 0.9 and 0.1 < far < 0.2 and result['distance_bins'] == [30, 50]
    assert counts(result['parts']['held-out']['after']) == (12, 0, 0)


def test_nms_is_tuned_for_each_class():
    # Cars have duplicates at IoU 0.6; pedestrians stand that close for real.
    a, b, c = [0, 0, 40, 40], [10, 0, 50, 40], [80, 80, 120, 120]
    found = [
        ('Car', a, 0.9),
        ('Car', b, 0.8),
        ('Car', c, 0.7),
        ('Pedestrian', a, 0.9),
        ('Pedestrian', b, 0.8),
    ]
    labels = [('Car', a), ('Car', c), ('Pedestrian', a), ('Pedestrian', b)]
    scene_bag(Path('bag'), [(found, labels)] * 10, 'camera')
    result = tuned(sensor='camera')
    assert thresholds_of(load_settings('tuned.yaml'))['Car'].nms == 0.5
    assert thresholds_of(load_settings('tuned.yaml'))['Pedestrian'].nms == 0.7
    assert result['parts']['all']['after']['f1'] == 1


def test_a_precision_is_checked_once_suppressors_are_gone():
    # At first, a weak pedestrian hides a false car. A higher threshold for it lets the car out.
    found = [('Car', car(10), 0.9), ('Car', car(20), 0.3), ('Pedestrian', car(20, 9), 0.9)]
    found += [('Pedestrian', car(28, -9), 0.5), ('Car', car(28, -9), 0.4)]
    labels = [('Car', car(10)), ('Car', car(20)), ('Pedestrian', car(20, 9))]
    scene_bag(Path('bag'), [(found, labels)] * 20)
    after = tuned('--precision', 0.9, '--set', 'score_threshold=0.35')['parts']['fit']['after']
    assert [own['precision'] for own in after['classes'].values()] == [1, 1]


def test_a_cap_never_makes_the_fit_worse():
    scene_bag(Path('bag'), street(3, sensor='camera'), 'camera')
    sets = '--set', 'class_agnostic=true', '--set', 'keep_top_k=6'
    fit = tuned(*sets, sensor='camera')['parts']['fit']
    assert fit['after']['f1'] >= fit['shared']['f1'] >= fit['before']['f1']


def test_merged_classes_share_their_thresholds():
    scene_bag(Path('bag'), street(7))
    tuned('--class-map', 'Cyclist=Pedestrian')
    after = thresholds_of(load_settings('tuned.yaml'))
    assert (
        after['Cyclist']
        == after['Pedestrian']
        != thresholds_of(load_settings('lidar.yaml'))['Cyclist']
    )


def test_loosening_and_setting_thresholds_leave_other_classes_alone():
    settings = load_settings(
        'lidar.yaml', distance_bins=[10], distance_score_thresholds=[0.5, 0.01]
    )
    assert {own.score for own in thresholds_of(loosened(settings, 0.05)).values()} == {0.01}
    changed = thresholds_of(with_thresholds(settings, {'Car': Thresholds(0.2, 0.3)}))
    assert changed == thresholds_of(settings) | {'Car': Thresholds(0.2, 0.3)}


@pytest.mark.parametrize('options', [[], ['--min-labels', 999]], ids=['tuned values', 'none'])
def test_rcl_loads_the_saved_parameters(options):
    scene_bag(Path('bag'), street(3, 150))
    result = tuned('--ranges', '1,30.5', '--set', 'class_nms_threshold.Cyclist=1', *options)
    assert result['config']['distance_bins'] == ([] if options else [1, 30.5])

    enter_loopback()
    context = rclpy.Context()
    context.init(['--ros-args', '--params-file', 'tuned.yaml'])
    try:
        node = rclpy.create_node(
            'lidar_node', context=context, automatically_declare_parameters_from_overrides=True
        )
        loaded = {name: p.value for name, p in node.get_parameters_by_prefix('').items()}
        node.destroy_node()
    finally:
        context.shutdown()
    expected = {
        name: value for name, value in result['config'].items() if value not in ([], -1, '')
    }
    assert {name: loaded[name] for name in expected} == expected
