"""What a run must use and when it must evaluate, worked out from the rules before there is any log."""
