"""What all results share: their words, stored form, report and figure style."""
