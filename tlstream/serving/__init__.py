"""The HTTP server and the report page."""
