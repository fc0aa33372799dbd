"""Make an organisation's folders, and pack them for the upload."""
