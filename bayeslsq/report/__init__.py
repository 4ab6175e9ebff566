"""Results for people to read: text, plots and pages."""
