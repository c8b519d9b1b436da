"""Groups the incidents of a log, and names their patterns."""
