"""scripts/gpu-check. It runs where nothing can be installed, so only `peer` needs more than Python 3.9 itself."""
