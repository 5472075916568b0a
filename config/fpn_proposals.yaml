# Region proposals of a Detectron FPN. Each box's class is the pyramid level that should pool it.
/**:
  ros__parameters:
    head: fpn_proposals  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.0  # keep scores at or above this
    nms_threshold: 0.7  # drop a box whose IoU with a better one is above this
    nms_top_k: 1000  # most candidates a level that enter NMS
    keep_top_k: 1000  # most boxes a frame that leave it
    class_agnostic: false  # true lets levels suppress each other

    # Facts of the model
    class_names: [P2, P3, P4, P5]  # the levels, from roi_min_level up
    tensor_names: [  # for each level, channels first
      objectness2, deltas2,
      objectness3, deltas3,
      objectness4, deltas4,
      objectness5, deltas5,
      objectness6, deltas6]
    input_size: [800, 800]  # height and width that the network takes
    resize: letterbox_corner_rounded  # or letterbox, letterbox_corner, stretch
    strides: [4, 8, 16, 32, 64]  # one for each level
    anchor_sizes: [32.0, 64.0, 128.0, 256.0, 512.0]  # one side for each level
    anchor_ratios: [0.5, 1.0, 2.0]  # height over width
    logits: false  # true if the objectness still needs its sigmoid
    legacy_plus_one: true  # Detectron's whole-pixel boxes; false for Detectron2
    min_size: 0.0  # the least side of a proposal
    roi_min_level: 2  # the level of the first class
    roi_canonical_level: 4  # the level of a box of the canonical size
    roi_canonical_scale: 224.0  # that size, in input pixels
