"""File formats, read and written. They know neither hosts nor the store."""
