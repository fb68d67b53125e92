accelerator: auto # auto, cpu or cuda
precision: auto # mixed where the hardware has it; or 32-true, bf16-mixed, 16-mixed
workers: null # loader processes for each device; by default none on a CPU, up to 12 for a GPU
backend: auto # between processes: nccl for GPUs and gloo for CPUs; gloo also lets them share a GPU
