"""What everything else stands on. Nothing here knows a metric or a back end."""
