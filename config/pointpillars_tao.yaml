# NVIDIA TAO's PointPillars engine, which decodes and thresholds its own boxes.
/**:
  ros__parameters:
    head: tao  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.0  # keep scores at or above this
    nms_threshold: 0.01  # drop a box whose IoU with a better one is above this
    nms_top_k: 4096  # most candidates a frame that enter NMS
    keep_top_k: 4096  # most boxes a frame that leave it
    class_agnostic: true  # true lets classes suppress each other

    # Facts of the model
    class_names: [Vehicle, Pedestrian, Cyclist]  # in label order
    tensor_names: [output_boxes, num_boxes]  # rows of nine values, and how many are valid
