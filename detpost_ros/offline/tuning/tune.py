"""Searching thresholds on one part of a recording, and checking them on the other."""

from dataclasses import replace
from functools import partial

from detpost_ros.core import Detections, Settings

from ..bags.faults import Faults
from ..configs import Config
from ..datasets.dataset import PARTS, Dataset
from ..errors import InputError, listing
from ..evaluate import camera_figures, describe, doubts
from ..metrics.figures import Figures, figures
from ..thresholds import distance_bins, lowest_threshold_from, thresholds_of
from .evidence import intervals
from .objective import Objective
from .tuner import Choices, Search, Tuner


def tune(dataset: Dataset, search: Search, config: Config) -> tuple[Config, Figures]:
    """Return the tuned config, and a document with the figures before and after."""
    detector = dataset.detector
    if any(one.settings != detector.settings_by_camera[one.camera] for one in detector.recordings):
        raise InputError('these bags have different 8-bit scales, so no one file can serve them')
    floor = max(one.floor or 0.0 for one in detector.recordings)
    floor = lowest_threshold_from(floor, config.settings)
    is_at_floor = floor > 0 and floor >= search.lowest_score
    search = replace(search, lowest_score=max(floor, search.lowest_score))
    names = PARTS if search.holdout else PARTS[:2]
    parts = {name: dataset.part(name, search.holdout) for name in names}
    tuner = Tuner(parts['fit'], search)
    if not any(one.counts()[0, 0] for one in tuner.loosest):
        raise InputError(
            f'no detection from a score of {search.lowest_score:g} (--min-score) up hits a label '
            'of the frames to fit on, so there is nothing to tune; `detpost evaluate` shows more'
        )
    choices = tuner.run()
    tuned = tuner.applied(choices)
    results, after = _results(dataset, parts, tuner, choices)
    new, notes = _tuned_config(config, dataset, tuner, choices)

    document: Figures = describe(parts['all'], 'tuning') | {
        'objective': str(search.objective),
        'out_of_reach': _short(results['fit']['after'], search.objective, search.min_labels),
        'holdout': search.holdout,
        'lowest_score': search.lowest_score,
        'parts': results,
        'shared_threshold': tuner.shared,
        'distance_bins': list(distance_bins(tuned)),
        'classes': _changes(tuner, choices),
        'config_before': detector.parameters(),
        'config': Config(tuned, new.cameras).parameters() if detector.cameras else tuned.flat(),
    }
    notes += [f'WARNING: with the tuned values, {text}.' for text in Faults(after).caps()]
    if is_at_floor:
        notes.append(f'The search starts at {floor:g}, which is the floor of the candidates.')
    if tuner.shared < 1.2 * search.lowest_score:
        remedy = (
            'make candidates with a lower candidate_min_score'
            if is_at_floor
            else 'lower --min-score'
        )
        notes.append(f'The shared threshold is about the lowest that was tried; {remedy}.')
    document['notes'] += doubts(results['all']['after']) + notes + _cautions(document, search)
    return new, document


def _tuned_config(
    config: Config, dataset: Dataset, tuner: Tuner, choices: Choices
) -> tuple[Config, list[str]]:
    """Give the tuned values to the one camera that was read, or else to the node; add notes."""
    tuned, together = tuner.applied(choices), dataset.detector.cameras
    if config.cameras and not together:
        (camera,) = tuner.old_by_camera
        return replace(config, cameras={**config.cameras, camera: tuned}), []
    cameras, labelled = dict(config.cameras), dataset.by_camera()
    apart = [name for name in cameras if _scores(cameras[name]) != _scores(config.settings)]
    for name in together:
        # Nothing speaks against the values that a camera without labels was given.
        if name in labelled or name not in apart:
            cameras[name] = tuner.applied(choices, tuner.old_by_camera.get(name, cameras[name]))
    notes = [
        f'{name} had score thresholds of its own, and now has the shared ones; --camera {name} '
        'tunes it alone.'
        if name in labelled
        else f'{name} has no labelled frames, and keeps its own thresholds.'
        for name in apart
    ]
    return replace(config, settings=tuned, cameras=cameras), notes


def _scores(settings: Settings) -> list[float]:
    return [own.score for own in thresholds_of(settings).values()]


def _results(
    dataset: Dataset, parts: dict[str, Dataset], tuner: Tuner, choices: Choices
) -> tuple[Figures, list[Detections]]:
    """Score each part with the old config, the shared threshold alone, and the tuned config.

    Also return the detections of the last.
    """
    found = {'before': dataset.found, 'shared': tuner.detect({}, dataset.pairs)}
    found['after'] = tuner.detect(choices, dataset.pairs) if choices else found['shared']
    position = {id(pair): index for index, pair in enumerate(dataset.pairs)}

    def found_in(moment: str, part: Dataset) -> list[Detections]:
        return [found[moment][position[id(pair)]] for pair in part.pairs]

    results = {}
    for name, part in parts.items():
        scorer = part.scorer()
        results[name] = own = {'frames': part.counts}
        for moment in found:
            matched = scorer.match(found_in(moment, part))
            own[moment] = figures(scorer, matched) | camera_figures(part, partial(found_in, moment))
            if name == 'held-out':
                by_class = [intervals([one], len(part.pairs)) for one in matched]
                overall: Figures = intervals(matched, len(part.pairs))
                overall['classes'] = dict(zip(scorer.classes.names, by_class))
                own.setdefault('intervals', {})[moment] = overall
    return results, found['after']


def _changes(tuner: Tuner, choices: Choices) -> Figures:
    """Describe every class of the detector, scored or not."""
    old, new = thresholds_of(tuner.old), thresholds_of(tuner.applied(choices))
    changes: Figures = {}
    for member, index in zip(old, tuner.fit.classes.of_detector.tolist()):
        is_scored = index >= 0
        labels = tuner.labels[index] if is_scored else 0
        reason = 'no clear gain' if index in tuner.eligible else 'too few labels'
        reason = reason if tuner.is_by_class else 'the head has one threshold'
        reason = reason if is_scored else 'not labelled'
        is_shared = new[member].score == tuner.shared and not new[member].by_distance
        changes.setdefault(
            tuner.fit.classes.names[index] if is_scored else member,
            {
                'labels_to_fit': labels,
                'kept_because': reason if new[member] == old[member] else None,
                'shared_because': reason if is_shared else None,
                'before': old[member]._asdict(),
                'after': new[member]._asdict(),
            },
        )
    return changes


def _short(result: Figures, objective: Objective, min_labels: int) -> list[str]:
    """Return the classes with enough labels that miss the stated figure, and whether all do."""
    if objective.stated is None:
        return []
    key, goal = objective.stated
    rows = [row for row in result['classes'].items() if row[1]['labels'] >= min_labels]
    return [
        f'{name} ({own[key] or 0:.3f})'
        for name, own in [*rows, ('all classes together', result)]
        if (own[key] or 0) < goal
    ]


def _cautions(document: Figures, search: Search) -> list[str]:
    notes, held_out = [], document['parts'].get('held-out')
    if not held_out:
        notes.append('Nothing was held out, so these figures flatter the result.')
    judged = held_out or document['parts']['fit']
    if stated := search.objective.stated:
        if held_out and (short := _short(held_out['after'], search.objective, 1)):
            notes.append(f'Held out, {stated[0]} is under {stated[1]:g} for {listing(short)}.')
    elif (judged['after']['f1'] or 0) < (judged['before']['f1'] or 0):
        notes.append('WARNING: the old config has the better F1. Keep it, or tune on more frames.')
    return notes
