"""Speed and scale, measured beside mlperf-logging. `make bench` runs them."""
