# YOLOv5's three raw heads, before its Detect layer. For v7, change the anchors.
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
    tensor_names: [p3, p4, p5]  # one raw head for each level
    input_size: [640, 640]  # height and width that the network takes
    resize: letterbox  # or letterbox_corner, stretch
    strides: [8, 16, 32]  # one for each level
    anchors: [  # width and height in input pixels, a level a line
      10.0, 13.0, 16.0, 30.0, 33.0, 23.0,
      30.0, 61.0, 62.0, 45.0, 59.0, 119.0,
      116.0, 90.0, 156.0, 198.0, 373.0, 326.0]
    scale_x_y: [2.0]  # how far a centre can reach, in cells
    encoding: v5  # darknet, v5 or activated
    logits: true  # false if the sigmoid is applied, as in Rockchip's export
    class_names: [  # COCO, in label order
      person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
      fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant,
      bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard,
      sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle,
      wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot,
      hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv,
      laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator,
      book, clock, vase, scissors, teddy bear, hair drier, toothbrush]
