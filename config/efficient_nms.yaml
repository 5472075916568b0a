# A detector that ends in TensorRT's EfficientNMS. Other tensor_columns give other tables of boxes.
/**:
  ros__parameters:
    head: box_table  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.25  # keep scores above this
    nms_threshold: 1.0  # no NMS: the model has done its own
    nms_top_k: 30000  # most candidates a frame that enter NMS
    keep_top_k: 300  # most boxes a frame that leave it
    class_agnostic: false  # true lets classes suppress each other

    # Facts of the model
    tensor_names: [num_dets, det_boxes, det_scores, det_classes]
    tensor_columns: [count, box, score, class]  # what each holds
    row_kind: after_nms  # or before_nms, queries
    box_order: xyxy  # or yxyx, cxcywh
    box_units: pixels  # or normalised, image_pixels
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
