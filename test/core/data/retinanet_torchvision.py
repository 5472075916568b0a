"""Store torchvision's own post-processing of the seeded tensors that `test_retinanet` reads.

Run it from the repository root, with PyTorch: `python -m test.core.data.retinanet_torchvision`.
"""

from pathlib import Path

import numpy as np

RESULTS = Path(__file__).with_suffix('.npz')
# The input's height and width, then the picture's in its corner.
CASES = {'square': ((800, 800), (800, 800)), 'padded': ((352, 480), (330, 480))}


def seeded_tensors(input_size):
    random = np.random.RandomState(sum(input_size))  # this generator's stream never changes
    cells = [-(-input_size[0] // s) * -(-input_size[1] // s) for s in (8, 16, 32, 64, 128)]
    anchors = 9 * sum(cells)
    logits = np.full((1, anchors, 91), -8, np.float32)
    # Over 1000 pairs pass on the first level, and some pass on each of the others.
    rows = anchors - 1 - (anchors * random.rand(6000) ** 2.5).astype(int)
    logits[0, rows, random.randint(1, 6, len(rows))] = random.normal(-1.5, 1.5, len(rows))
    deltas = random.normal(0, 0.4, (1, anchors, 4)).astype(np.float32)
    deltas[0, rows[::50], 2] = 6  # over the clamp
    return logits, deltas, [9 * count for count in cells]


def main():
    import torch
    from torchvision.models.detection import retinanet_resnet50_fpn
    from torchvision.models.detection.image_list import ImageList

    model = retinanet_resnet50_fpn(weights=None, weights_backbone=None).eval()
    results = {}
    for name, (input_size, picture) in CASES.items():
        logits, deltas, levels = seeded_tensors(input_size)
        images = ImageList(torch.zeros(1, 3, *input_size), [picture])
        with torch.no_grad():
            maps = list(model.backbone(images.tensors).values())
        anchors = [list(model.anchor_generator(images, maps)[0].split(levels))]
        outputs = {
            'cls_logits': list(torch.from_numpy(logits).split(levels, 1)),
            'bbox_regression': list(torch.from_numpy(deltas).split(levels, 1)),
        }
        (found,) = model.postprocess_detections(outputs, anchors, [picture])
        results.update({f'{name}_{key}': value.numpy() for key, value in found.items()})
    np.savez_compressed(RESULTS, **results)


if __name__ == '__main__':
    main()
