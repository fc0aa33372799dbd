"""What one log says about its run. It knows no rules and makes no findings."""
