# The boxes of a pose export of YOLOv8 to 26.
/**:
  ros__parameters:
    head: yolov8  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.25  # keep scores above this
    nms_threshold: 0.7  # drop a box whose IoU with a better one is above this
    nms_top_k: 30000  # most candidates a frame that enter NMS
    keep_top_k: 300  # most boxes a frame that leave it
    multi_label: false  # true gives every class that passes, false only the best
    class_agnostic: false  # true lets classes suppress each other

    # Facts of the model
    tensor_names: [output0]  # a lone tensor may have any name
    input_size: [640, 640]  # height and width that the network takes
    resize: letterbox  # or letterbox_corner, stretch
    strides: [8, 16, 32]  # one for each level
    box_units: pixels  # normalised for TFLite and 8-bit RKNN
    extra_channels: 51  # 17 keypoints of x, y and visibility
    class_names: [person]  # in label order
