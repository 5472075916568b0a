"""Field lists of the messages that a stock ROS installation lacks.

The fields are upstream's, so the wire format and the type hashes are too. Each entry follows
everything that it uses, which is also the order in which the packages build.
"""

from detpost_ros.core.autoware_labels import Label

_HEADER = 'std_msgs/Header header'
_RESULTS = 'vision_msgs/ObjectHypothesisWithPose[] results'

_FIELDS = {
    'vision_msgs/msg/Point2D': ['float64 x', 'float64 y'],
    'vision_msgs/msg/Pose2D': ['vision_msgs/Point2D position', 'float64 theta'],
    'vision_msgs/msg/BoundingBox2D': [
        'vision_msgs/Pose2D center',
        'float64 size_x',
        'float64 size_y',
    ],
    'vision_msgs/msg/BoundingBox3D': ['geometry_msgs/Pose center', 'geometry_msgs/Vector3 size'],
    'vision_msgs/msg/ObjectHypothesis': ['string class_id', 'float64 score'],
    'vision_msgs/msg/ObjectHypothesisWithPose': [
        'vision_msgs/ObjectHypothesis hypothesis',
        'geometry_msgs/PoseWithCovariance pose',
    ],
    'vision_msgs/msg/Detection2D': [
        _HEADER,
        _RESULTS,
        'vision_msgs/BoundingBox2D bbox',
        'string id',
    ],
    'vision_msgs/msg/Detection3D': [
        _HEADER,
        _RESULTS,
        'vision_msgs/BoundingBox3D bbox',
        'string id',
    ],
    'vision_msgs/msg/Detection2DArray': [_HEADER, 'vision_msgs/Detection2D[] detections'],
    'vision_msgs/msg/Detection3DArray': [_HEADER, 'vision_msgs/Detection3D[] detections'],
    'vision_msgs/msg/VisionClass': ['uint16 class_id', 'string class_name'],
    'vision_msgs/msg/LabelInfo': [
        _HEADER,
        'vision_msgs/VisionClass[] class_map',
        'float32 threshold',
    ],
    'autoware_perception_msgs/msg/ObjectClassification': [
        *(f'uint8 {label.name}={label.value}' for label in Label),
        'uint8 label',
        'float32 probability',
    ],
    'autoware_perception_msgs/msg/DetectedObjectKinematics': [
        *('uint8 UNAVAILABLE=0', 'uint8 SIGN_UNKNOWN=1', 'uint8 AVAILABLE=2'),
        'geometry_msgs/PoseWithCovariance pose_with_covariance',
        'bool has_position_covariance',
        'uint8 orientation_availability',
        'geometry_msgs/TwistWithCovariance twist_with_covariance',
        'bool has_twist',
        'bool has_twist_covariance',
    ],
    'autoware_perception_msgs/msg/Shape': [
        *('uint8 BOUNDING_BOX=0', 'uint8 CYLINDER=1', 'uint8 POLYGON=2'),
        'uint8 type',
        'geometry_msgs/Polygon footprint',
        'geometry_msgs/Vector3 dimensions',
    ],
    'autoware_perception_msgs/msg/DetectedObject': [
        'float32 existence_probability',
        'autoware_perception_msgs/ObjectClassification[] classification',
        'autoware_perception_msgs/DetectedObjectKinematics kinematics',
        'autoware_perception_msgs/Shape shape',
    ],
    'autoware_perception_msgs/msg/DetectedObjects': [
        _HEADER,
        'autoware_perception_msgs/DetectedObject[] objects',
    ],
    # Isaac ROS 3 and 4
    'isaac_ros_tensor_list_interfaces/msg/TensorShape': ['uint8 rank', 'uint32[] dims'],
    'isaac_ros_tensor_list_interfaces/msg/Tensor': [
        'string name',
        'isaac_ros_tensor_list_interfaces/TensorShape shape',
        'int32 data_type',
        'uint64[] strides',
        'uint8[] data',
    ],
    'isaac_ros_tensor_list_interfaces/msg/TensorList': [
        _HEADER,
        'isaac_ros_tensor_list_interfaces/Tensor[] tensors',
    ],
    # Isaac ROS 5
    'tensor_msgs/msg/ExperimentalTensor': [
        'uint8 dtype_code',
        'uint8 dtype_bits',
        'uint16 dtype_lanes',
        'int64[] shape',
        'int64[] strides',
        'uint64 byte_offset',
        'uint8[] data',
    ],
    'isaac_ros_tensor_msgs/msg/TensorList': [
        _HEADER,
        'string[] names',
        'tensor_msgs/ExperimentalTensor[] tensors',
    ],
}

DEFINITIONS = {name: '\n'.join(fields) for name, fields in _FIELDS.items()}
