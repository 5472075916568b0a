/lidar/lidar_node:
  ros__parameters:
    align_center: false
    anchor_bottoms:
    - -1.78
    - -0.6
    - -0.6
    anchor_rotations:
    - 0.0
    - 1.57
    anchor_sizes:
    - 3.9
    - 1.6
    - 1.56
    - 0.8
    - 0.6
    - 1.73
    - 1.76
    - 0.6
    - 1.73
    backend: auto
    class_agnostic: true
    class_distance_score_thresholds:
      Car: []
      Cyclist: []
      Pedestrian: []
    class_id_format: name
    class_names:
    - Car
    - Pedestrian
    - Cyclist
    class_nms_threshold:
      Car: 0.01
      Cyclist: 0.01
      Pedestrian: 0.01
    class_score_threshold:
      Car: 0.57
      Cyclist: 0.59
      Pedestrian: 0.49
    dir_limit_offset: 0.0
    dir_offset: 0.78539
    distance_bins:
    - 20.0
    distance_score_thresholds: []
    frame_id: ''
    head: openpcdet
    input_queue: 4
    input_reliability: auto
    input_type: auto
    keep_top_k: 500
    multi_label: false
    nms_eta: 1.0
    nms_threshold: 0.01
    nms_top_k: 4096
    output_stride: 32
    point_cloud_range:
    - 0.0
    - -10.24
    - -3.0
    - 40.96
    - 10.24
    - 1.0
    score_threshold: 0.1
    stale_timeout: 1.0
    start_type_description_service: true
    tensor_names:
    - cls_preds
    - box_preds
    - dir_cls_preds
    tensor_scales:
    - 0.05
    - 0.05
    - 0.05
    tensor_zero_points: []
    time_budget: 0.1
    use_sim_time: false
    velocity: false
    voxel_size:
    - 0.16
    - 0.16
    - 4.0

