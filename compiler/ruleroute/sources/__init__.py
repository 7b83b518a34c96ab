"""Where rows come from besides a table: files, and how their dates and numbers are written."""
