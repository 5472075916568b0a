# PointPillars on KITTI, as OpenPCDet and CUDA-PointPillars export it.
/**:
  ros__parameters:
    head: openpcdet  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.1  # keep scores at or above this
    nms_threshold: 0.01  # drop a box whose IoU with a better one is above this
    nms_top_k: 4096  # most candidates a frame that enter NMS
    keep_top_k: 500  # most boxes a frame that leave it
    multi_label: false  # true gives every class that passes, false only the best
    class_agnostic: true  # true lets classes suppress each other

    # Facts of the model
    class_names: [Car, Pedestrian, Cyclist]  # in label order
    tensor_names: [cls_preds, box_preds, dir_cls_preds]  # channels last; the third is optional
    point_cloud_range: [0.0, -39.68, -3.0, 69.12, 39.68, 1.0]  # lowest, then highest x, y, z
    voxel_size: [0.16, 0.16, 4.0]  # one pillar, in metres
    output_stride: 2  # pillars along a cell; used when the tensors are flat
    anchor_sizes: [  # length, width, height
      3.9, 1.6, 1.56,
      0.8, 0.6, 1.73,
      1.76, 0.6, 1.73]
    anchor_bottoms: [-1.78, -0.6, -0.6]  # z of each size's bottom face
    anchor_rotations: [0.0, 1.57]  # each size has these yaws
    align_center: false  # true: anchors at cell centres; false: spread end to end
    dir_offset: 0.78539  # the yaw where the direction bins meet
    dir_limit_offset: 0.0  # shifts the half turn that yaw is folded into
