"""Read a calibration curve backwards, from a reading to its x."""
