"""Label files on disk, one module a format."""
