"""Write MLPerf records through mllog, from any number of ranks."""
