# Stands for the run's configuration.
