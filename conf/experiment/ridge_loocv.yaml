# @package _global_
# Ridge regression, with λ chosen by exact leave-one-out error
defaults:
  - override /dataset: diabetes
  - override /model: ridge

model:
  lam: [0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10000]

report:
  title: Ridge regression with leave-one-out error
  notes:
    - >-
      One decomposition gives the leave-one-out error at every λ, with no refitting. LOOCV is the
      sum of those errors squared, and the validation set takes no part in choosing λ.
  columns: &columns
    Chosen λ: lam
    LOOCV: loocv
  answers:
    - question: 1.1–1.6 Ridge regression and leave-one-out error
      text: |
        Write x̄ = (x, 1), C = Σ x̄ᵢx̄ᵢᵀ + λ·diag(1, …, 1, 0) and d = Σ yᵢx̄ᵢ.
        The solution is w̄ = C⁻¹d.
        Without sample i, C becomes C − x̄ᵢx̄ᵢᵀ and d becomes d − yᵢx̄ᵢ.
        With hᵢ = x̄ᵢᵀC⁻¹x̄ᵢ, Sherman–Morrison gives the new inverse C⁻¹ + C⁻¹x̄ᵢx̄ᵢᵀC⁻¹/(1 − hᵢ).
        With rᵢ = w̄·x̄ᵢ − yᵢ, the new weights are w̄ + C⁻¹x̄ᵢ·rᵢ/(1 − hᵢ).
        Their error on sample i is rᵢ/(1 − hᵢ).
        LOOCV is the sum of these errors squared.
        It costs O(k³ + nk²), and n refits cost O(nk³ + n²k²).
      columns: *columns
      plots: [loocv, curves]
