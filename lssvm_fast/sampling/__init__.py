"""Row samples, landmarks and groups of duplicate rows."""
