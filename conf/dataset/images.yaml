# Your images, with COCO, PASCAL VOC, YOLO or dlib boxes
_target_: data.images.images
data_dir: ${data_dir}
# Each is a directory or an annotation file, relative to data_dir.
train: null  # by default train/, valid/ and test/ if they exist, else data_dir itself
val: null  # by default held out from train
test: null
label: null  # the class to detect; by default all classes are merged
annotation_format: null  # coco, voc, yolo or dlib; by default the first of these that is present
max_annotation_mb: 512  # size limit of one annotation file
val_fraction: 0.2
split_seed: 0
_about_:
  task: detection
  # The detector's defaults for this data set.
  padding: 1
  suppression: iou
