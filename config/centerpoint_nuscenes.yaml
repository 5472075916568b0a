# CenterPoint with 0.2 m pillars on nuScenes, as det3d exports it.
/**:
  ros__parameters:
    head: centerpoint  # how the tensors are read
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
    tensor_names: [  # for each task; vel is optional
      task0_hm, task0_reg, task0_height, task0_dim, task0_rot, task0_vel,
      task1_hm, task1_reg, task1_height, task1_dim, task1_rot, task1_vel,
      task2_hm, task2_reg, task2_height, task2_dim, task2_rot, task2_vel,
      task3_hm, task3_reg, task3_height, task3_dim, task3_rot, task3_vel,
      task4_hm, task4_reg, task4_height, task4_dim, task4_rot, task4_vel,
      task5_hm, task5_reg, task5_height, task5_dim, task5_rot, task5_vel]
    convention: det3d  # det3d (and Autoware), mmdet3d or openpcdet
    point_cloud_range: [-51.2, -51.2, -5.0, 51.2, 51.2, 3.0]  # lowest, then highest x, y, z
    voxel_size: [0.2, 0.2, 8.0]  # one pillar, in metres
    output_stride: 4  # pillars along a cell; used when the tensors are flat
    center_margin: [10.0, 10.0, 5.0, 10.0, 10.0, 7.0]  # boxes centred farther out are dropped
