"""Imported before workers are forked, so that each need not spend ten seconds on testing the C++ compiler."""

import contextlib
import importlib
import os

os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # a pool would rule out forking
importlib.import_module("torch._inductor.compile_fx")
with contextlib.suppress(Exception):  # the first call says what is wrong
    importlib.import_module("torch._inductor.cpu_vec_isa").pick_vec_isa()
