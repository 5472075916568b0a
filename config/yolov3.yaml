# Darknet's YOLOv3, raw heads. Other strides, anchors, scale_x_y and encoding give v4, the tiny
# models and Paddle's activated heads.
/**:
  ros__parameters:
    head: yolo_raw  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.25  # keep scores above this
    nms_threshold: 0.45  # drop a box whose IoU with a better one is above this
    nms_top_k: 30000  # most candidates a frame that enter NMS
    keep_top_k: 300  # most boxes a frame that leave it
    multi_label: false  # true gives every class that passes, false only the best
    class_agnostic: false  # true lets classes suppress each other

    # Facts of the model
    tensor_names: [stride32, stride16, stride8]  # one raw head for each level
    input_size: [416, 416]  # height and width that the network takes
    resize: stretch  # or letterbox, letterbox_corner
    strides: [32, 16, 8]  # one for each level
    anchors: [  # width and height in input pixels, a level a line
      116.0, 90.0, 156.0, 198.0, 373.0, 326.0,
      30.0, 61.0, 62.0, 45.0, 59.0, 119.0,
      10.0, 13.0, 16.0, 30.0, 33.0, 23.0]
    scale_x_y: [1.0]  # one value, or one for each level (v4: 1.2, 1.1, 1.05 from stride 8)
    encoding: darknet  # darknet, v5 or activated
    class_names: [  # COCO, in label order
      person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
      fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant,
      bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard,
      sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle,
      wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot,
      hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv,
      laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator,
      book, clock, vase, scissors, teddy bear, hair drier, toothbrush]
