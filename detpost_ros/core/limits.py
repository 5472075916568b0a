"""The largest inputs that the core takes."""

MAX_CLASSES = 4096
MAX_TENSORS = 256
MAX_TENSOR_BYTES = 2**31 - 1
MAX_PAIRS = 2**31 - 1  # anchors x classes, since a pair's index is half of its 64-bit sort key
MAX_CANDIDATES = 2**18  # the highest nms_top_k and keep_top_k of a preset
MAX_IMAGE_SIDE = 2**16
MAX_DISTANCE_BINS = 32
MAX_CAMERAS = 64
MAX_CONFIG_BYTES = 2**22
MAX_LIST_VALUES = 2**14
MAX_NAME_LENGTH = 255  # of a class or a tensor; with escapes it must fit a YAML key of 1024
