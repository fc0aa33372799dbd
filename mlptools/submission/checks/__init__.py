"""The official package checker's verdict on a submission, with a file for each of its checks."""
