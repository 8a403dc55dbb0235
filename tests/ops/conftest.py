def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: needs a CUDA device, and is skipped without one")
