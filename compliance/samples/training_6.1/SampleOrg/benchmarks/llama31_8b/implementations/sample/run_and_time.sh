# Stands for the training code.
