"""Compare mlptools with the official tools, and make sample logs to do it on."""
