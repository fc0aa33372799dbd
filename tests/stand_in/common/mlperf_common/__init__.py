"""A small imitation of NVIDIA's mlperf-common, written from its interface. It knows nothing of mlptools."""
