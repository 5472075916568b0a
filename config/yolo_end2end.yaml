# An Ultralytics export with nms=True, or the end-to-end one of YOLOv10 or 26.
/**:
  ros__parameters:
    head: yolo_end2end  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.25  # keep scores above this
    nms_threshold: 1.0  # no NMS: the model has done its own
    nms_top_k: 30000  # most candidates a frame that enter NMS
    keep_top_k: 300  # most boxes a frame that leave it
    class_agnostic: false  # true lets classes suppress each other

    # Facts of the model
    tensor_names: [output0]  # a lone tensor may have any name
    input_size: [640, 640]  # height and width that the network takes
    resize: letterbox  # or letterbox_corner, stretch
    class_names: [  # COCO, in label order
      person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
      fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant,
      bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard,
      sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle,
      wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot,
      hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv,
      laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator,
      book, clock, vase, scissors, teddy bear, hair drier, toothbrush]
