import os

# As the command does, and before numpy loads. On shared cores BLAS threads make a small fit 20 times slower.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
