"""Reading and exporting a published revision. Private."""
