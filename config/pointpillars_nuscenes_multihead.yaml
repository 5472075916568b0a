# OpenPCDet's multi-head PointPillars on nuScenes, also as PointPillars_MultiHead_40FPS exports it.
/**:
  ros__parameters:
    head: openpcdet_multihead  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.1  # keep scores at or above this
    nms_threshold: 0.2  # drop a box whose IoU with a better one is above this
    nms_top_k: 1000  # most candidates a class that enter NMS
    keep_top_k: 83  # most boxes a class that leave it
    multi_label: true  # true gives every class that passes, false only the best
    class_agnostic: false  # true lets classes suppress each other

    # Facts of the model
    class_names: [  # in label order
      car, truck, construction_vehicle, bus, trailer, barrier, motorcycle, bicycle, pedestrian,
      traffic_cone]
    classes_per_head: [1, 2, 2, 1, 2, 2]  # how the classes are shared out
    tensor_names: [  # each head's logits, then the boxes
      cls0, cls1, cls2, cls3, cls4, cls5, box_preds]
    raw_boxes: false  # true if box_preds holds ten residuals, not decoded boxes
    point_cloud_range: [-51.2, -51.2, -5.0, 51.2, 51.2, 3.0]  # lowest, then highest x, y, z
    voxel_size: [0.2, 0.2, 8.0]  # one pillar, in metres
    output_stride: 4  # pillars along a cell; used when the tensors are flat
    anchor_sizes: [  # length, width, height
      4.63, 1.97, 1.74,
      6.93, 2.51, 2.84,
      6.37, 2.85, 3.19,
      10.5, 2.94, 3.47,
      12.29, 2.9, 3.87,
      0.5, 2.53, 0.98,
      2.11, 0.77, 1.47,
      1.7, 0.6, 1.28,
      0.73, 0.67, 1.77,
      0.41, 0.41, 1.07]
    anchor_bottoms: [  # z of each size's bottom face
      -0.95, -0.6, -0.225, -0.085, 0.115, -1.33, -1.085, -1.18, -0.935, -1.285]
    anchor_rotations: [0.0, 1.57]  # each size has these yaws
    align_center: false  # true: anchors at cell centres; false: spread end to end
