"""ROS wire formats to and from arrays. Shared by the nodes and the bag tools; imports no rclpy."""
