"""What keeps an installation healthy over months: retention, free space and backups."""
