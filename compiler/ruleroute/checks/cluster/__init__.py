"""What a check does around an engine on a cluster: it stores the run elsewhere, and says what is written."""
