# Sliding-window HOG detector with hard-negative mining
defaults:
  - override /optimizer@_global_.optimizer: smo
  - override /dataset@_global_.dataset: scenes
_target_: models.Detector

# Training
C: 10.0
iters: 10  # rounds of mining
negatives: 1000  # maximum number of windows that a round adds
mirror: false  # also train on the horizontal flip of each box

# Features
feature: hog  # Felzenszwalb's 31 channels, or skimage for Dalal and Triggs's
cell: 8  # pixels per side of a cell
cells: 8  # cells per side of a square template; other aspect ratios keep about that area
colour: false  # use the color channel with the largest gradient at each pixel
palette: 0  # number of k-means colors to add as channels
context: 0  # cells that a window includes on each side of its box
position: 0.0  # scale of the features for a box's position and size

# Search, with defaults from the data set.
# A size is the square root of a box's area, in pixels; null uses the training boxes.
min_size: ${oc.select:dataset._about_.min_size,null}
max_size: ${oc.select:dataset._about_.max_size,null}
scale_step: 1.2
# Cells by which a box may extend past the edge of the image.
padding: ${oc.select:dataset._about_.padding,0}
# Overlap is relative to the area of the lower-scoring box (cover) or to the union (iou).
suppression: ${oc.select:dataset._about_.suppression,cover}
overlap: null  # suppression threshold; null is 0.5 for cover and 0.3 for iou
voting: 0.0  # temperature of box voting; 0 disables it
max_detections: 100  # per image

cache_mb: 2000  # memory for all cached feature pyramids
random_state: ${seed}
_about_:
  tasks: [detection]
  problems: [binary_svm_dual, crammer_singer]
