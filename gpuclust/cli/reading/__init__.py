"""From a file to the table that is clustered."""
