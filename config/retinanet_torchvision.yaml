# torchvision's RetinaNet: the head's outputs, with the levels joined.
/**:
  ros__parameters:
    head: retinanet  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.05  # keep scores above this
    nms_threshold: 0.5  # drop a box whose IoU with a better one is above this
    nms_top_k: 1000  # most anchor-class pairs a level that enter NMS
    keep_top_k: 300  # most boxes a frame that leave it
    multi_label: true  # true gives every class that passes, false only the best
    class_agnostic: false  # true lets classes suppress each other

    # Facts of the model
    tensor_names: [cls_logits, bbox_regression]  # [1, A, C] and [1, A, 4]
    input_size: [800, 800]  # height and width that the network takes
    resize: short_side  # 800 and 1333, as far as the input has room; or letterbox, stretch
    strides: [8, 16, 32, 64, 128]  # one for each level
    convention: torchvision  # torchvision or mmdet: how anchors are rounded and sizes clamped
    anchor_sizes: [32.0, 64.0, 128.0, 256.0, 512.0]  # each level's smallest side
    anchor_scales: [1.0, 1.2599210498948732, 1.5874010519681994]  # factors of that side
    anchor_ratios: [0.5, 1.0, 2.0]  # height over width
    class_names: [  # COCO's 91 category ids
      __background__, person, bicycle, car, motorcycle, airplane, bus, train, truck, boat,
      traffic light, fire hydrant, street sign, stop sign, parking meter, bench, bird, cat, dog,
      horse, sheep, cow, elephant, bear, zebra, giraffe, hat, backpack, umbrella, shoe, eye glasses,
      handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat,
      baseball glove, skateboard, surfboard, tennis racket, bottle, plate, wine glass, cup, fork,
      knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut,
      cake, chair, couch, potted plant, bed, mirror, dining table, window, desk, toilet, door, tv,
      laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator,
      blender, book, clock, vase, scissors, teddy bear, hair drier, toothbrush]
