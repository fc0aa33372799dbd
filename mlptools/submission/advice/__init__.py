"""What reviewers look for in a submission and the official package checker does not, with a file for each topic."""
