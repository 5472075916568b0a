# MMDetection 3's RetinaNet: logits and deltas for each level.
/**:
  ros__parameters:
    head: retinanet  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.05  # keep scores above this
    nms_threshold: 0.5  # drop a box whose IoU with a better one is above this
    nms_top_k: 1000  # most anchor-class pairs a level that enter NMS
    keep_top_k: 100  # most boxes a frame that leave it
    multi_label: true  # true gives every class that passes, false only the best
    class_agnostic: false  # true lets classes suppress each other

    # Facts of the model
    tensor_names: [  # for each level, channels first
      cls_score0, bbox_pred0,
      cls_score1, bbox_pred1,
      cls_score2, bbox_pred2,
      cls_score3, bbox_pred3,
      cls_score4, bbox_pred4]
    input_size: [800, 800]  # height and width that the network takes
    resize: letterbox_corner_rounded  # or letterbox, letterbox_corner, stretch
    strides: [8, 16, 32, 64, 128]  # one for each level
    convention: mmdet  # torchvision or mmdet: how anchors are rounded and sizes clamped
    anchor_sizes: [32.0, 64.0, 128.0, 256.0, 512.0]  # each level's smallest side
    anchor_scales: [1.0, 1.2599210498948732, 1.5874010519681994]  # factors of that side
    anchor_ratios: [0.5, 1.0, 2.0]  # height over width
    class_names: [  # COCO, in label order
      person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
      fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant,
      bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard,
      sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle,
      wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot,
      hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv,
      laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator,
      book, clock, vase, scissors, teddy bear, hair drier, toothbrush]
