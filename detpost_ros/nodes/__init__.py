"""The parts that give any rclpy node detections, and our two nodes, which are made of them."""

DEFAULT_PRESETS = {'lidar': 'pointpillars_kitti', 'camera': 'yolov8'}
