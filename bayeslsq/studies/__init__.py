"""Questions put to a posterior: checks, comparisons and derived results."""
