# The head network of Autoware's CenterPoint.
/**:
  ros__parameters:
    head: centerpoint_autoware  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.35  # keep scores at or above this
    nms_threshold: 0.1  # drop a box whose IoU with a better one is above this
    nms_top_k: 30000  # most candidates a frame that enter NMS
    keep_top_k: 4096  # most boxes a frame that leave it
    multi_label: false  # true gives every class that passes, false only the best
    class_agnostic: true  # true lets classes suppress each other
    class_nms_group:  # but only those of one number; the others share one
      PEDESTRIAN: 1
    nms_distance: 0.5  # also drop a box whose centre is nearer than this to a better one's
    class_yaw_norm_threshold:  # drop a box whose (sin, cos) is shorter
      CAR: 0.3
      TRUCK: 0.3
      BUS: 0.3
      BICYCLE: 0.3

    # Facts of the model
    class_names: [CAR, TRUCK, BUS, BICYCLE, PEDESTRIAN]  # in label order
    classes_per_task: [5]  # one task scores them all
    tensor_names: [heatmap, reg, height, dim, rot, vel]  # vel is optional
    convention: det3d  # mmdet3d for an AWML export without --rot_y_axis_reference
    point_cloud_range: [-76.8, -76.8, -4.0, 76.8, 76.8, 6.0]  # lowest, then highest x, y, z
    voxel_size: [0.32, 0.32, 10.0]  # one pillar, in metres
    output_stride: 1  # pillars along a cell; used when the tensors are flat
