import os

import fastmm
import pytest
import torch

ON = (
    {"device": "cpu"}
    if os.environ.get("FASTMM_CPU_ONLY")
    else {"device": "cuda", "dtype": torch.half}
)


@pytest.mark.parametrize(("m", "n", "k"), [(1, 8, 8), (64, 64, 64), (200, 136, 72)])
def test_matches_torch(m, n, k):
    x, weight = torch.randn(m, k, **ON), torch.randn(n, k, **ON)
    torch.testing.assert_close(fastmm.linear(x, weight), x @ weight.T, atol=0.05, rtol=0.01)
