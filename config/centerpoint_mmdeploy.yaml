# CenterPoint with 0.2 m pillars on nuScenes, as mmdeploy exports it.
/**:
  ros__parameters:
    head: centerpoint_mmdeploy  # how the tensors are read
    backend: auto  # auto, cuda or cpu

    # Tunable while the node runs
    score_threshold: 0.1  # keep scores above this
    nms_threshold: 0.2  # drop a box whose IoU with a better one is above this
    nms_top_k: 1000  # most candidates a task that enter NMS
    keep_top_k: 83  # most boxes a task that leave it
    multi_label: false  # true gives every class that passes, false only the best
    class_agnostic: true  # true lets the classes of one task suppress each other

    # Facts of the model
    class_names: [  # in label order
      car, truck, construction_vehicle, bus, trailer, barrier, motorcycle, bicycle, pedestrian,
      traffic_cone]
    classes_per_task: [1, 2, 2, 1, 2, 2]  # how the classes are shared out
    tensor_names: [cls_score0, bbox_pred0, dir_cls_pred0]  # scores, boxes and directions
    velocity: true  # false if a task has six box channels
    convention: mmdet3d  # det3d (and Autoware), mmdet3d or openpcdet
    point_cloud_range: [-51.2, -51.2, -5.0, 51.2, 51.2, 3.0]  # lowest, then highest x, y, z
    voxel_size: [0.2, 0.2, 8.0]  # one pillar, in metres
    output_stride: 4  # pillars along a cell; used when the tensors are flat
    center_margin: [10.0, 10.0, 5.0, 10.0, 10.0, 7.0]  # boxes centred farther out are dropped
