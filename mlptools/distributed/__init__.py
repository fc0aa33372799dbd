"""Ranks, process groups, devices, barriers and seeds. torch is imported only where it is needed."""
