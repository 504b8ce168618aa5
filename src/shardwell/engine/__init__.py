"""A sync as plain functions: plan, build, gate, publish. Private."""
