"""What this machine computes fastest with."""

import ctypes
import os
import platform
from functools import cache

import torch
from threadpoolctl import threadpool_limits

from penet.core.parallel import cores

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def best_device() -> torch.device:
    """Under torchrun, each of a machine's processes has a GPU of its own."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())


@cache
def fast_dtype(device: torch.device) -> torch.dtype:
    """The half-precision type that the hardware has natively, else float32: emulation is slower than no mixing."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def limit_threads(processes: int = 1) -> None:
    """To this process's share of the cores. The libraries count the machine's, whatever a container's quota is."""
    share = max(1, cores() // processes)
    if torch.get_num_threads() > share:
        torch.set_num_threads(share)
        threadpool_limits(share, "blas")


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, only to fault it back in on the next step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)
