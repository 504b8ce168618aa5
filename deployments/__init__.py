"""The one definition of every deployment and schedule. Private."""
