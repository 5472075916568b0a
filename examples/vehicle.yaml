# A whole vehicle. Autoware's tracker reads /lidar/objects, and each camera has /camera/NAME/.
/lidar/lidar_node:
  ros__parameters:
    preset: centerpoint_nuscenes
    class_agnostic: true
    class_nms_group:  # a pedestrian beside a car stays
      pedestrian: 1
    nms_distance: 0.5
    class_autoware_label:
      barrier: HAZARD

/camera/camera_node:
  ros__parameters:
    preset: yolov8
    cameras: [front, front_left, front_right, rear, rear_left, rear_right]
    score_threshold: 0.3
    front:
      score_threshold: 0.2
