"""PostgreSQL as a platform: operators over its tables become one query."""
