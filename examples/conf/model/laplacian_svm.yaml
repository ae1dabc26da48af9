# The SVM with a custom kernel
_target_: models.SVM
C: 1.0
kernel:
  _target_: laplacian_kernel.LaplacianKernel
  bandwidth: 1.0
