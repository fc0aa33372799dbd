"""Log MLPerf events through mllog, from any number of ranks."""
