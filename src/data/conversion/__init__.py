"""Converting the content of a file to samples that match a schema."""
