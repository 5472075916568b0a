# Tuned by `detpost tune` for the best F1.
/**:
  ros__parameters:
    input_type: "auto"
    input_reliability: "auto"
    input_queue: 4
    class_id_format: "name"
    frame_id: ""
    stale_timeout: 1.0
    time_budget: 0.1
    head: "openpcdet"
    backend: "auto"
    class_names: ["Car", "Pedestrian", "Cyclist"]
    tensor_names: ["cls_preds", "box_preds", "dir_cls_preds"]
    tensor_scales: [0.05, 0.05, 0.05]
    score_threshold: 0.1
    "class_score_threshold.Car": 0.57
    "class_score_threshold.Pedestrian": 0.49
    "class_score_threshold.Cyclist": 0.59
    nms_threshold: 0.01
    "class_nms_threshold.Car": 0.01
    "class_nms_threshold.Pedestrian": 0.01
    "class_nms_threshold.Cyclist": 0.01
    nms_eta: 1.0
    nms_top_k: 4096
    keep_top_k: 500
    multi_label: false
    class_agnostic: true
    distance_bins: [20.0]
    point_cloud_range: [0.0, -10.24, -3.0, 40.96, 10.24, 1.0]
    voxel_size: [0.16, 0.16, 4.0]
    output_stride: 32
    anchor_sizes: [3.9, 1.6, 1.56, 0.8, 0.6, 1.73, 1.76, 0.6, 1.73]
    anchor_bottoms: [-1.78, -0.6, -0.6]
    anchor_rotations: [0.0, 1.57]
    align_center: false
    velocity: false
    dir_offset: 0.78539
    dir_limit_offset: 0.0
