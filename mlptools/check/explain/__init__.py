"""Turn the official rules' failures into one finding for each cause."""
