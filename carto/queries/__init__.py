"""Every question that carto answers, declared once for HTTP, OpenAPI and the command line."""
