# MMDetection3D's PointPillars with an FPN on nuScenes (pointpillars_hv_fpn_nus).
/**:
  ros__parameters:
    head: mmdet3d  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.05  # keep scores above this
    nms_threshold: 0.2  # drop a box whose IoU with a better one is above this
    nms_top_k: 1000  # most anchors a level that enter NMS
    keep_top_k: 500  # most boxes a frame that leave it
    multi_label: true  # true gives every class that passes, false only the best
    class_agnostic: false  # true lets classes suppress each other

    # Facts of the model
    class_names: [  # in label order
      car, truck, trailer, bus, construction_vehicle, bicycle, motorcycle, pedestrian, traffic_cone,
      barrier]
    tensor_names: [  # for each level, channels first
      cls_score0, bbox_pred0, dir_cls_pred0,
      cls_score1, bbox_pred1, dir_cls_pred1,
      cls_score2, bbox_pred2, dir_cls_pred2]
    velocity: true  # boxes end in vx and vy
    point_cloud_range: [-50.0, -50.0, -5.0, 50.0, 50.0, 3.0]  # lowest, then highest x, y, z
    voxel_size: [0.25, 0.25, 8.0]  # one pillar, in metres
    output_stride: 2  # pillars along a cell; used when the tensors are flat
    anchor_sizes: [  # length, width, height
      2.5981, 0.866, 1.0,
      1.7321, 0.5774, 1.0,
      1.0, 1.0, 1.0,
      0.4, 0.4, 1.0]
    anchor_bottoms: [-1.8, -1.8, -1.8, -1.8]  # z of each size's bottom face
    anchor_rotations: [0.0, 1.57]  # each size has these yaws
    align_center: true  # true: anchors at cell centres; false: spread end to end
    anchor_scales: [1.0, 2.0, 4.0]  # each level's factor of the sizes
    dir_offset: -0.7854  # the yaw where the direction bins meet
    dir_limit_offset: 0.0  # shifts the half turn that yaw is folded into
