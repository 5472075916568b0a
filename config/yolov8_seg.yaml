# The boxes of a segmentation export of YOLOv8 to 26.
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
    tensor_names: [output0]  # the prototypes may come too, and are not read
    input_size: [640, 640]  # height and width that the network takes
    resize: letterbox  # or letterbox_corner, stretch
    strides: [8, 16, 32]  # one for each level
    box_units: pixels  # normalised for TFLite and 8-bit RKNN
    extra_channels: 32  # mask coefficients
    class_names: [  # COCO, in label order
      person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
      fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant,
      bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard,
      sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle,
      wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot,
      hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv,
      laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator,
      book, clock, vase, scissors, teddy bear, hair drier, toothbrush]
