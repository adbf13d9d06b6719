"""Muon for convolution kernels: `torch.optim.Muon` takes matrices only."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

# Jordan et al.'s quintic, which drives every singular value towards 1.
QUINTIC = (3.4445, -4.775, 2.0315)
ITERATIONS = 3


def orthogonalise_matrix(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Approximate `U @ Vh` of the matrix's singular value decomposition."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise_matrix(matrix.T, dtype).T
    linear, cubic, quintic = QUINTIC
    result = (matrix / (matrix.norm() + 1e-12)).to(dtype)
    for _ in range(ITERATIONS):
        gram = result @ result.T
        terms = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        result = torch.addmm(result, terms, result, beta=linear)
    return result.float()


class KernelMuon(torch.optim.Optimizer):
    """Rotates each kernel by `lr` radians along its orthogonalised momentum, keeping its norm."""

    def __init__(self, kernels: Iterable[nn.Parameter], lr: float, dtype: torch.dtype) -> None:
        super().__init__(kernels, {"lr": lr})
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in group["params"]:
            state = self.state[kernel]
            if not state:
                state["momentum"] = torch.zeros_like(kernel)
            nesterov_gradient = kernel.grad.lerp(state["momentum"].lerp_(kernel.grad, 0.1), 0.9)
            # In channels-last order, these are views.
            weights = kernel.permute(0, 2, 3, 1)
            update = orthogonalise_matrix(
                nesterov_gradient.permute(0, 2, 3, 1).flatten(1), self._dtype
            )
            norm = kernel.norm()
            step_size = group["lr"] * norm / (update.norm() + 1e-12)
            weights.addcmul_(update.reshape(weights.shape), step_size, value=-1)
            kernel.mul_(norm / (kernel.norm() + 1e-12))
