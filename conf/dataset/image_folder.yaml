# Your images to classify, in one subdirectory for each class
_target_: data.image_folder.image_folder
data_dir: ${data_dir}
# Each is a directory, relative to data_dir.
train: null  # by default train/, valid/ and test/ if they exist, else data_dir itself
val: null  # by default held out from train
test: null
image_size: 64  # each image is resized to this many pixels a side
grayscale: true  # false keeps the three RGB values of each pixel
val_fraction: 0.2
split_seed: 0
verbatim: false  # true writes names that look like spreadsheet formulas unchanged
_about_:
  task: classification
