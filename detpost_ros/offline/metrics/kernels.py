"""The loops of an evaluation, compiled. Rows are sorted by frame."""

import numpy as np

from detpost_ros.core.jit.compiler import jit

# What a detection turns out to be.
FALSE_ALARM, HIT, IGNORED = 0, 1, 2
# What a label asks of the detector: to be found; to excuse one detection; to excuse any number.
REQUIRED, OPTIONAL, CROWD = 0, 1, 2


@jit
def match(
    rows: np.ndarray,
    labels: np.ndarray,
    closeness: np.ndarray,
    sizes: np.ndarray,
    excused: np.ndarray,
    label_sizes: np.ndarray,
    label_kinds: np.ndarray,
    thresholds: np.ndarray,
    bands: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Match detections, best first in each frame, by COCO's greedy rule, given `close_pairs`.

    Returns the outcomes [detections, bands, thresholds], and each detection's label (or -1) in
    the first band at the first threshold. A band is a closed range of sizes: labels outside it
    are optional, and detections outside it are no false alarms.
    """
    outcomes = np.empty((len(sizes), len(bands), len(thresholds)), np.uint8)
    partners = np.full(len(sizes), -1, np.int64)
    taken = np.zeros((len(label_sizes), len(bands), len(thresholds)), np.bool_)
    last = 0
    for row in range(len(sizes)):
        first = last
        while last < len(rows) and rows[last] == row:
            last += 1
        for band in range(len(bands)):
            low, high = bands[band, 0], bands[band, 1]
            unmatched = FALSE_ALARM if low <= sizes[row] <= high and not excused[row] else IGNORED
            for step in range(len(thresholds)):
                # A required label beats any other; among equals the later one wins.
                best = False, -np.inf, -1
                for pair in range(first, last):
                    label = labels[pair]
                    if closeness[pair] < thresholds[step] or taken[label, band, step]:
                        continue
                    required = label_kinds[label] == REQUIRED and low <= label_sizes[label] <= high
                    if (required, closeness[pair], label) > best:
                        best = required, closeness[pair], label
                required, _, label = best
                if label < 0:
                    outcomes[row, band, step] = unmatched
                    continue
                outcomes[row, band, step] = HIT if required else IGNORED
                taken[label, band, step] = label_kinds[label] != CROWD
                if band == 0 and step == 0:
                    partners[row] = label
    return outcomes, partners


@jit
def average_precision(
    outcomes: np.ndarray, order: np.ndarray, label_counts: np.ndarray, recalls: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return AP and the final recall, each [bands, thresholds]; 0 where a band has no labels.

    AP is the mean, over `recalls`, of the best precision at that recall or above, as the
    detections are taken in `order`.
    """
    _, bands, steps = outcomes.shape
    hits = np.zeros((bands, steps), np.int64)
    ignored = np.zeros((bands, steps), np.int64)
    reached = np.zeros((bands, steps), np.int64)
    # Column n holds the best precision seen while exactly n of the recalls were reached.
    best = np.zeros((bands, steps, len(recalls) + 1))
    for position in range(len(order)):
        row = order[position]
        for band in range(bands):
            for step in range(steps):
                outcome = outcomes[row, band, step]
                ignored[band, step] += outcome == IGNORED
                if outcome != HIT:
                    continue
                hits[band, step] += 1
                recall, column = hits[band, step] / label_counts[band], reached[band, step]
                while column < len(recalls) and recalls[column] <= recall:
                    column += 1
                reached[band, step] = column
                precision = hits[band, step] / (position + 1 - ignored[band, step])
                best[band, step, column] = max(best[band, step, column], precision)

    averages, final = np.zeros((bands, steps)), np.zeros((bands, steps))
    for band in range(bands):
        for step in range(steps if label_counts[band] else 0):
            total = envelope = 0.0
            for column in range(len(recalls), 0, -1):
                envelope = max(envelope, best[band, step, column])
                total += envelope
            averages[band, step] = total / len(recalls)
            final[band, step] = hits[band, step] / label_counts[band]
    return averages, final


@jit
def first_come(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Go through pairs in their order, and return which find both their row and column free."""
    taken = np.zeros(len(rows), np.bool_)
    if len(rows):
        free_rows = np.ones(rows.max() + 1, np.bool_)
        free_columns = np.ones(columns.max() + 1, np.bool_)
        for pair in range(len(rows)):
            if free_rows[rows[pair]] and free_columns[columns[pair]]:
                taken[pair] = True
                free_rows[rows[pair]] = free_columns[columns[pair]] = False
    return taken
