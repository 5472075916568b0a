// The structs that the host passes to the kernels. records.py parses them into NumPy dtypes, so
// each line has one `type name;` or `type name[SIZE];`. The enums and sizes come from Python.

typedef long long Bytes;
typedef unsigned long long Key;  // a candidate, packed so that ascending keys are best first
typedef unsigned long long Mask;  // a bit for each of the NMS_TILE columns of a tile

struct View {
    Bytes offset;
    Bytes stride0;
    Bytes stride1;
    Bytes stride2;
    Bytes channel_stride;
    int channels;  // 0 where a segment has no such view
    int tensor;
    int kind;
    float scale;
    float zero_point;
};

// One axis of a segment's gate: its objectness, or else its scores.
struct Axis {
    Bytes stride;
    unsigned size;
    unsigned anchor_step;
    unsigned channel_step;
};

struct Segment {
    View scores;
    View objectness;
    View labels;
    View count;
    Axis gate_axes[4];  // in memory order, innermost first
    unsigned gate_elements;
    int gate_is_dense;  // its elements are contiguous, so that 16-byte loads can read them
    int size1;
    int size2;
    int first_anchor;
    int anchors;
    int first_label;
};

// The part of a gate that one block of `select_candidates` scans.
struct Tile {
    int segment;
    unsigned first_element;
};

// The lower bounds that follow from a segment's lowest score threshold.
struct LowerBounds {
    float score;
    float gate;  // of the stored values of the gate
    float classes;  // of the stored class values, given an objectness from 0 to 1
};

// A list of candidates for each group. Its capacity is the most that the plan can produce.
struct Lists {
    Key* keys;
    unsigned* counts;
    const unsigned* starts;
    int group;
    int by_label;  // equal scores are ordered by label, then anchor
};

// One pass of `nms_top_k`, from one set of lists to the next.
struct TopK {
    Lists source;
    Lists target;
    unsigned block_count;  // 0 if the job does not need this pass
    unsigned slice_count;  // blocks that share each list
    int expands;  // a remaining anchor becomes a candidate for each of its classes
};

// A box as NMS compares it: axis-aligned bounds, then the arguments of the rotated IoU.
struct alignas(16) Shape {
    float x1;
    float y1;
    float x2;
    float y2;
    float x;
    float y;
    float length;
    float width;
    float cos;
    float sin;
    int nms_group;  // negative for a box that was dropped before NMS
    float nms_threshold;
};

// Zero at the start of a frame, like the lists' and groups' counts that follow it in memory.
struct State {
    unsigned counters[NUM_COUNTERS];
    unsigned survivor_count;  // of NMS, in earlier windows
    unsigned row_count;  // of those, the ones within `keep_top_k`
};

// In pinned host memory, like the results.
struct Report {
    unsigned row_count;  // may exceed `Job::row_capacity`
    unsigned pending_count;  // candidates that need further windows
    unsigned counters[NUM_COUNTERS];
};

// Everything about one image but its tensors' addresses. It changes only with the rules.
struct Job {
    // The plan.
    const Segment* segments;
    const Tile* tiles;
    const View* values;  // [segment, decoder argument], of one channel each
    const View* row_views;  // [segment, column of a row]
    const int* sample;  // [row]: anchor, label
    unsigned tile_count;
    int num_values;
    int num_segments;
    int num_anchors;
    int num_labels;
    unsigned num_columns;
    unsigned sample_size;
    float is_logit;
    int counts_minus_infinity;
    float max_value;
    float pixel_offset;

    // The rules.
    const LowerBounds* lower_bounds;  // [segment]
    const float* score_thresholds;  // [segment, label]
    const float* nms_thresholds;  // [label]
    const int* class_groups;  // [label]
    const float* distance_edges;
    const float* distance_thresholds;  // [bin, label]
    const float* trust_thresholds;  // [label]
    int num_trusts;  // or 0
    int num_edges;
    int labelling;
    int nms_group;
    int keep_group;
    unsigned nms_top_k;
    unsigned keep_top_k;
    float confident_score;
    float objectness_threshold;
    float nms_eta;
    float nms_distance;

    // Working memory of the selection.
    State* state;
    unsigned state_words;  // with the counts that follow it
    Lists selected;
    TopK slice_top_k;
    TopK list_top_k;
    Lists candidates;  // a single list

    // Working memory of NMS, which takes the candidates in windows, best first.
    unsigned window_size;
    Key* sorted_keys;  // [rank]; the first window's are not stored
    Shape* shapes;  // [index in the window]
    unsigned* rows;  // [index in the window, column]: the box, score, label and anchor
    unsigned* max_ious;  // [index in the window]: float bits, with earlier windows' survivors
    Mask* overlaps;  // the lower triangle of tiles: see `get_overlap_row`
    Shape* survivors;  // of earlier windows
    unsigned* nms_group_counts;  // survivors so far; used by adaptive NMS
    unsigned* keep_group_counts;

    // Results.
    Report* report;
    float* sample_rows;
    unsigned* results;  // [row, column]
    unsigned row_capacity;

    const char* tensors[NUM_TENSORS];  // the plan's constants; `load_job` adds the frame's tensors
};

// The argument of each kernel of a frame. blockIdx.y is the image.
struct Batch {
    unsigned tensor_count;  // of each image
    unsigned window;
    unsigned max_elements;  // of a gate; lets `nms` use one plan for many box counts
    Bytes* indices;  // if not null, receives the results' anchors in place of their rows
    const char* addresses[BATCH_ADDRESSES];  // for each image, its `Job` and then its tensors
};

// Floats [count, 5], with any strides.
struct Footprints {
    const char* data;
    Bytes row_stride;
    Bytes column_stride;
    int count;
    int kind;
};

struct IouMatrix {
    Footprints a;
    Footprints b;
    float* ious;
};
