# HOG features of square images
_target_: models.HOGTransformer
cell: null  # pixels per side of a cell; null gives about 8×8 cells
