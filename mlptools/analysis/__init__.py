"""What logs say beyond a verdict: why one run is slower than another."""
