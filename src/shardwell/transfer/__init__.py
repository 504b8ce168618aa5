"""Getting upstream's bytes: mirrors, HTTP with resume, pins. Private."""
